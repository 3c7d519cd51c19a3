import type { Blocker } from '../../model/blocker.js';
import type { Pod } from '../../model/cluster.js';
import { combine, type Decision, isPodAction, type Snapshot } from '../../model/decision.js';
import type { Cause } from '../../model/record.js';
import { wantsSurges } from '../causes/index.js';
import { scheduleOf } from '../drain/schedule.js';
import type { Drain } from '../drain/stage.js';
import { standingCordon } from '../facts/nodes.js';
import { mayWrite } from '../facts/pause.js';
import { type PodGroups, presentPods } from '../facts/pod-groups.js';
import { podObject } from '../facts/pods.js';
import { leavingNodes } from '../facts/replicas.js';
import { surgeOf } from '../surge/surge.js';

// No controller looks after a detached pod, and other drainers take it for a bare one. So it is put back as soon as no
// surge needs it, even during a pause, in report mode, or with `surge` turned off.

/** Whether the node's detached pods are in the care of a drain. */
export function isSurging(causes: readonly Cause[], snapshot: Snapshot): boolean {
  const { node } = snapshot;
  return (
    node !== undefined && standingCordon(node) !== undefined && mayWrite(snapshot) && wantsSurges(causes, snapshot)
  );
}

export function putBack(
  snapshot: Snapshot,
  causes: readonly Cause[],
  { leaving }: PodGroups,
  made: Decision & { drain?: Drain },
): Decision {
  const { contents, now, node } = snapshot;
  if (!contents || node?.recordFault === 'newer') return combine();
  const { attempts, surgeAttempts } = contents;
  const pods = presentPods(contents).filter(({ deletion }) => !deletion);
  // The task cannot end while a detachment is on its way, because that pod may have to be put back.
  const isWriting = pods.some(({ uid }) => surgeAttempts.get(uid)?.kind === 'sending');

  const isKept = (pod: Pod): boolean => {
    if (!isSurging(causes, snapshot) || !leaving.includes(pod)) return false;
    // With no surge running, keep the pod detached only for work that nothing blocks. That is then just waiting for a
    // read, whereas a blocker may last for hours.
    if (!made.drain?.options.surge) return made.unfinished.length > 0 && made.blockers.length === 0;
    const { cordon, options } = made.drain;
    const context = { snapshot, contents, cordon, options, leavingNodes: leavingNodes(snapshot) };
    const surge = surgeOf(pod, scheduleOf(leaving, options).dueAt(pod), context);
    return surge.kind === 'waiting' ? !surge.givesTurnUp : surge.kind === 'ready';
  };
  // To put back a pod that is about to go would only make its ReplicaSet delete the replacement.
  const isGoing = (pod: Pod): boolean => {
    const attempt = attempts.get(pod.uid);
    const isAsked = made.actions.some(
      (action) => isPodAction(action) && action.pod === pod && !('isOnlySignal' in action && action.isOnlySignal),
    );
    return (
      isAsked ||
      (made.drain !== undefined &&
        (attempt?.kind === 'accepted' || (attempt?.kind === 'sending' && (attempt.spends || attempt.isDeletion))))
    );
  };

  const strays = pods.filter((pod) => pod.detached && !isKept(pod) && !isGoing(pod));
  const parts = strays.map((pod): Partial<Decision> => {
    const attempt = surgeAttempts.get(pod.uid);
    if (attempt?.kind === 'sending') return {};
    const { message, retryAt = now } = attempt ?? {};
    const blockers: Blocker[] = message
      ? [{ kind: 'not-put-back', message, object: podObject(pod), since: pod.detached?.since ?? now }]
      : [];
    return now < retryAt ? { blockers, wakeAt: [retryAt] } : { blockers, actions: [{ kind: 'put-back', pod }] };
  });
  return combine(...parts, { unfinished: isWriting || strays.length > 0 ? ['restore'] : [] });
}
