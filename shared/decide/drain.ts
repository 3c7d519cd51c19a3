import type { Blocker } from '../model/blocker.js';
import type { Node } from '../model/cluster.js';
import { combine, type Decision, type Snapshot, type Workload } from '../model/decision.js';
import type { Cordon } from '../model/record.js';
import { UPSTREAM } from '../names.js';
import { type Census, SETTLE, takeCensus, withChased } from './census.js';
import { decideEvictions, type Terms } from './evictions.js';
import { isDaemonSetPod, podObject, unreadableOrder } from './pods.js';
import { decideDetach } from './volumes.js';

export interface Drain {
  readonly decision: Decision;
  /** To be stored before the decision is acted on. */
  readonly cordon: Cordon;
  /** Nothing is left to wait for but wedged pods. */
  readonly isComplete: boolean;
  /** Every pod that must leave has been told to. */
  readonly hasAskedAll: boolean;
  readonly wedged: readonly Blocker[];
}

/** The safe order, from the cordon to the moment of release. */
export function decideDrain(snapshot: Snapshot, node: Node, workload: Workload, cordon: Cordon, terms: Terms): Drain {
  const { now, config } = snapshot;
  const census = takeCensus(snapshot, workload, cordon);
  const wedged = census.wedged.map(
    (pod): Blocker => ({ kind: 'wedged', object: podObject(pod), since: pod.deletion?.endsAt ?? now }),
  );
  const notes = notesOn(census, node, cordon);
  const hasAskedAll = census.leaving.every((pod) => pod.deletion);
  const result = (next: Cordon, isComplete: boolean, ...parts: Partial<Decision>[]): Drain => ({
    decision: combine({ notes }, ...parts),
    cordon: next,
    isComplete,
    hasAskedAll,
    wedged,
  });

  if (census.leaving.length > 0) {
    const wedgeTimes = census.leaving.flatMap(({ deletion }) =>
      deletion ? [deletion.endsAt + config.overdueAfter + 1] : [],
    );
    const next = withChased({ ...cordon, emptyAt: undefined }, census.leaving);
    return result(next, false, decideEvictions(census.leaving, workload, terms), { wakeAt: wedgeTimes });
  }

  const remaining = [...census.wedged, ...census.staying.map(({ pod }) => pod)];
  const since = cordon.emptyAt ?? now;
  const detach = decideDetach(snapshot, workload, { node, remaining, since, deadline: terms.deadline });
  if (detach.actions.length > 0) return result(cordon, false, detach);
  if (detach.blockers.length > 0) return result({ ...cordon, emptyAt: since }, false, detach);

  const excludedAt = cordon.excludedAt ?? cordon.at;
  const until = Math.min(excludedAt + config.loadBalancerDelay, terms.deadline ?? Number.POSITIVE_INFINITY);
  if (now < until && config.loadBalancerDelay > 0) {
    const blocker = { kind: 'load-balancer', object: `node/${node.name}`, since: excludedAt, until } as const;
    return result(cordon, false, detach, { blockers: [blocker], wakeAt: [until] });
  }
  const settledAt = cordon.at + SETTLE;
  if (now >= settledAt) return result(cordon, true, detach);
  const settling = { kind: 'settling', object: `node/${node.name}`, since: cordon.at, until: settledAt } as const;
  return result(cordon, false, detach, { blockers: [settling], wakeAt: [settledAt] });
}

function notesOn({ leaving, staying, wedged }: Census, node: Node, cordon: Cordon): Blocker[] {
  const returned = staying
    .filter(({ why }) => why === 'returned')
    .map(({ pod }): Blocker => ({ kind: 'returned', object: podObject(pod), since: pod.createdAt }));
  const misordered = leaving.flatMap((pod): Blocker[] => {
    const value = unreadableOrder(pod);
    return value === undefined ? [] : [{ kind: 'bad-order', object: podObject(pod), since: pod.createdAt, value }];
  });
  const taintedAt = Number(node.taints.find(({ key }) => key === UPSTREAM.toBeDeleted)?.value) * 1000;
  const needsPlugin = [...leaving, ...wedged].some((pod) => pod.hasVolumes);
  const evictedPlugins = staying
    .filter(({ pod }) => needsPlugin && pod.isCsiPlugin && isDaemonSetPod(pod))
    .filter(({ pod }) => pod.deletion || pod.createdAt > taintedAt)
    .map(({ pod }): Blocker => ({ kind: 'csi-plugin-evicted', object: podObject(pod), since: cordon.at }));
  return [...returned, ...misordered, ...evictedPlugins];
}
