import type { Accountant } from '../history/accountant.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import type { ProgressReporter } from './progress-reporter.js';
import type { Rereads } from './rereads.js';
import type { TaskState } from './task-state.js';
import type { Wakeup } from './wakeup.js';

/** What all the parts of one task's work share. */
export interface TaskContext {
  readonly ports: Ports;
  readonly observer: Observer;
  readonly state: TaskState;
  readonly wakeup: Wakeup;
  readonly rereads: Rereads;
  readonly accountant: Accountant;
  readonly reporter: ProgressReporter;
}
