import type { Config } from '../../config/schema.js';
import type { Node } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { Cause } from '../../model/record.js';
import type { TriggerOf } from '../../model/trigger.js';
import { isoTime } from '../../printable.js';
import { HOUR } from '../../time.js';
import { closed, isLive, isOpen, wasUncordonedSince } from '../facts/causes.js';
import { TASK_WITHOUT_AWS, VOLUNTARY } from './bases.js';
import type { CausePolicy } from './policy.js';

/** EC2 says that a Spot instance is likely to be interrupted. If it is not, the node is put back in service. */
export const REBALANCE: CausePolicy = {
  ...VOLUNTARY,
  isBackedByFacts: () => true,
  isAboutInstance: true,
  outlivesNode: true,

  safeguards: () => ['control-plane', 'last-node'],

  turningPoints: (cause, node, snapshot) => [lapsesAt(cause, node, snapshot)],

  drain: 'orderly',
  overridesBudgets: () => false,
  isCertain: () => false,

  refresh(cause, node, snapshot) {
    if (!isLive(cause)) return cause;
    const isUnwanted = isOpen(cause) && snapshot.config.rebalance === 'ignore' && !node.record?.cordon;
    const hasLapsed = snapshot.now >= (lapsesAt(cause, node, snapshot) ?? Number.POSITIVE_INFINITY);
    return isUnwanted || wasUncordonedSince(cause, node) || hasLapsed ? closed(cause) : cause;
  },

  task: TASK_WITHOUT_AWS,
};

/** The cause, or the reason why the recommendation is ignored. */
export function rebalanceCause({ at }: TriggerOf<'rebalance'>, config: Config, now: number): Cause | string {
  if (config.rebalance === 'ignore') return 'rebalance is set to ignore';
  // The drain may wait until then for its turn. Once the node is cordoned, `rebalanceHold` counts from the cordon
  // instead.
  const until = at + Math.max(config.rebalanceHold, HOUR);
  if (now >= until) return 'the recommendation has lapsed';
  const mayReplace = config.replaceOn.includes('rebalance') || undefined;
  return { kind: 'rebalance', occurrence: isoTime(at), state: 'open', since: at, until, mayReplace };
}

function lapsesAt(cause: Cause, node: Node, { config }: Snapshot): number | undefined {
  const cordonedAt = node.record?.cordon?.at;
  return cordonedAt === undefined ? cause.until : Math.max(cordonedAt, cause.since) + config.rebalanceHold;
}
