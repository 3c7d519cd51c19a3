import type { Blocker } from '../../model/blocker.js';
import type { Node } from '../../model/cluster.js';
import { combine } from '../../model/decision.js';
import type { Cordon } from '../../model/record.js';
import { UPSTREAM } from '../../names.js';
import { SECOND } from '../../time.js';
import { isDeath, isOpen } from '../facts/causes.js';
import { taintOf } from '../facts/nodes.js';
import type { PodGroups } from '../facts/pod-groups.js';
import { isDaemonSetPod, podObject, unreadableOrder } from '../facts/pods.js';
import { leavingNodes } from '../facts/replicas.js';
import { recordPodsThatMayReturn, returnedNote } from '../facts/returning-pods.js';
import { wedgedAfter } from '../facts/wedged.js';
import { withSurgeTimes } from '../surge/surge.js';
import { withPodAddresses } from './balancers.js';
import { decideEvictions } from './evict-tier.js';
import { restateGraces } from './restate-graces.js';
import type { StageInput, StageResult } from './stage.js';
import { awaitUnmounts } from './unmounts.js';

/** Asks the pods to leave, tier by tier. It is done when only wedged pods and those that stay are left. */
export function evictPods(input: StageInput): StageResult {
  const { snapshot, node, contents, pods, cordon, marks, causeKeys, options } = input;
  const { now, config } = snapshot;
  const { leaving } = pods;
  const notes = notesOn(pods, node, cordon);
  const wedged = pods.wedged.map(
    (pod): Blocker => ({ kind: 'wedged', object: podObject(pod), since: pod.deletion?.endsAt ?? now }),
  );
  if (leaving.length === 0) return { isDone: true, notes, wedged };

  const unmounts = awaitUnmounts(input);
  // Pods are left, so the wait for volumes starts again later, unless it is what the pods wait for. And a runner that is
  // freeing a dead instance's node may be counting from `emptyAt` already.
  const isFreeing = marks.causes.some((cause) => isOpen(cause) && isDeath(cause));
  const emptyAt = unmounts.since ?? (isFreeing ? cordon.emptyAt : undefined);
  const wedgeTimes = leaving.flatMap((pod) => (pod.deletion ? [wedgedAfter(pod, snapshot) + 1] : []));
  const context = { snapshot, contents, cordon, options, leavingNodes: leavingNodes(snapshot) };
  const evictions = decideEvictions(leaving, context, unmounts.schedule);
  const noted = withPodAddresses(recordPodsThatMayReturn({ ...cordon, emptyAt }, leaving, causeKeys), leaving, config);
  return {
    ...combine({ notes }, evictions, unmounts, restateGraces(input), { wakeAt: wedgeTimes }),
    isDone: false,
    cordon: withSurgeTimes(noted, evictions.awaitingSurge, options),
    wedged,
    hasUnaskedPods: leaving.some((pod) => !pod.deletion),
  };
}

function notesOn({ leaving, staying, wedged }: PodGroups, node: Node, cordon: Cordon): Blocker[] {
  const returned = staying.filter(({ why }) => why === 'returned').map(({ pod }) => returnedNote(pod));
  const misordered = leaving.flatMap((pod): Blocker[] => {
    const value = unreadableOrder(pod);
    return value === undefined ? [] : [{ kind: 'bad-order', object: podObject(pod), since: pod.createdAt, value }];
  });
  const taintedAt = Number(taintOf(node, UPSTREAM.toBeDeleted)?.value) * SECOND;
  const needsPlugin = [...leaving, ...wedged].some((pod) => pod.hasVolumes);
  const evictedPlugins = staying
    .filter(({ pod }) => needsPlugin && pod.isCsiPlugin && isDaemonSetPod(pod))
    .filter(({ pod }) => pod.deletion || pod.createdAt > taintedAt)
    .map(({ pod }): Blocker => ({ kind: 'csi-plugin-evicted', object: podObject(pod), since: cordon.at }));
  return [...returned, ...misordered, ...evictedPlugins];
}
