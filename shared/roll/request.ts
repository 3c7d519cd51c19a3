import { createHash } from 'node:crypto';
import type { Node } from '../model/cluster.js';
import type { PoolView } from '../model/roll.js';
import type { Limits } from '../reconcile/waiter.js';
import type { Choice } from '../targets/choice.js';

export interface RollRequest extends Choice {
  readonly maxUnavailable: { readonly amount: number; readonly isPercent: boolean };
  readonly force?: boolean;
  readonly surge?: boolean;
  readonly exec?: string;
  readonly reason?: string;
  readonly waitsForReboot: boolean;
  readonly startsOver: boolean;
}

/** What a roll needs from the program that runs it. */
export interface RollHost {
  readonly limits: Limits;
  /** Rejects unless the command succeeds. */
  run(command: string, node: Node): Promise<void>;
  show(view: PoolView): void;
}

/**
 * Two commands are the same roll if they have the same targets, selector and --exec. The key is a hash, so it does not
 * reveal the command.
 */
export function keyOfRoll({ targets, selector, exec }: RollRequest): string {
  const identity = JSON.stringify([targets.toSorted(), selector, exec]);
  return createHash('sha256').update(identity).digest('hex').slice(0, 16);
}
