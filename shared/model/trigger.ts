import type { Task } from './task.js';

/** Work that a sweep has found. It only says where to look, and intake checks the facts again. */
export type Hint = Pick<Task, 'cause' | 'occurrence' | 'instanceId' | 'node' | 'machine'>;

/** The occurrence in a hint that says: EC2's list of scheduled events has news of this instance. */
export const LISTED = 'listed';

/** What an event says, whatever its shape. `at` is the event's own time. */
export type Trigger =
  | { kind: 'hook'; instanceId: string; at: number; group: string; hookName: string }
  | { kind: 'spot'; instanceId: string; at: number; deadline: number; mayRestart: boolean }
  | { kind: 'rebalance'; instanceId: string; at: number }
  | { kind: 'state'; instanceId: string; at: number; isDown: boolean }
  | {
      kind: 'maintenance';
      instanceId: string;
      at: number;
      arn: string;
      region: string;
      start: number;
      end?: number;
      isOver: boolean;
      endsWithReboot: boolean;
    }
  | { kind: 'hint'; cluster?: string; hint: Hint }
  | { kind: 'ignored'; why: string };

export type TriggerOf<Kind extends Trigger['kind']> = Extract<Trigger, { kind: Kind }>;
