import { isHealthy } from '../config/repair.js';
import type { Condition, DrainCondition, Node } from '../model/cluster.js';
import { DRAIN_CONDITIONS, REPAIR_MARKS } from '../names.js';
import { shortened } from '../printable.js';
import { timeOf, type WireNode } from './wire.js';

/** The reason in the conditions that we set. One with another reason is somebody else's. */
const OUR_REASON = 'Drainward';

export function readHealth({
  metadata: { labels = {}, annotations = {}, creationTimestamp } = {},
  spec,
  status,
}: WireNode): Pick<Node, 'conditions' | 'repairMark'> {
  const conditions = (status?.conditions ?? [])
    .filter(({ type, status }) => !isHealthy(type, status))
    .map(
      ({ type, status, reason = '', lastTransitionTime }): Condition => ({
        type,
        status,
        reason: shortened(reason, 100),
        since: timeOf(lastTransitionTime ?? creationTimestamp) ?? 0,
      }),
    );
  const isSet = (key: string): boolean => (labels[key] ?? annotations[key] ?? 'false').toLowerCase() !== 'false';
  const taint = spec?.taints?.find(({ key }) => /(^|\.)medik8s\.io\//.test(key));
  return {
    conditions: conditions.length > 0 ? conditions : undefined,
    repairMark: REPAIR_MARKS.find(isSet) ?? taint?.key,
  };
}

/** The entries of a strategic merge patch that leave the Node with `wanted`, and with no other condition of ours. */
export function conditionChanges(
  { conditions = [] }: Node,
  wanted: DrainCondition | undefined,
  time: string,
): object[] {
  return DRAIN_CONDITIONS.flatMap((type): object[] => {
    const present = conditions.find((condition) => condition.type === type);
    if (type !== wanted) return present?.reason === OUR_REASON ? [{ type, $patch: 'delete' }] : [];
    const message = type === 'Drained' ? 'drainward has drained the node' : 'drainward is draining the node';
    const times = { lastTransitionTime: time, lastHeartbeatTime: time };
    return present?.status === 'True' ? [] : [{ type, status: 'True', reason: OUR_REASON, message, ...times }];
  });
}
