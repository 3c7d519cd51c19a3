import { messageOf } from '../errors.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { keepDaemonPodGuard } from './daemon-pods.js';
import { keepMcoGuard } from './mco.js';
import { emptyReport, type GuardOptions, type GuardReport } from './report.js';
import { keepSriovGuard } from './sriov.js';

/** Keeps every standing guard. One that fails stops no other. */
export async function keepGuards(ports: Ports, observer: Observer, options: GuardOptions = {}): Promise<GuardReport> {
  const reports = await Promise.all(
    [keepDaemonPodGuard, keepMcoGuard, keepSriovGuard].map((keep) =>
      keep(ports, observer, options).catch(
        (error: unknown): GuardReport => ({ ...emptyReport(), problems: [messageOf(error)] }),
      ),
    ),
  );
  return {
    changes: reports.flatMap(({ changes }) => changes),
    notes: reports.flatMap(({ notes }) => notes),
    problems: reports.flatMap(({ problems }) => problems),
  };
}
