import { keyOf, type Pod } from '../api/objects.js';
import { isLeftByController } from './controller-rules.js';
import { type Evidence, isFor } from './evidence.js';
import { isMountPod, podsThatMustLeave } from './pod-classes.js';
import { deadlineLeavesNoTime, isForced } from './timing-rules.js';

/** With one of these, the node goes whatever its pods want. */
const CERTAIN = ['hook', 'spot', 'dead-instance', 'stuck-machine', 'machine-deletion'];

function objects(pod: Pod): boolean {
  const { annotations = {}, ownerReferences } = pod.metadata;
  return annotations['karpenter.sh/do-not-disrupt'] === 'true' || (!ownerReferences && !isMountPod(pod));
}

/** `budgetsHold` and the fence's rules judge the other powers, and believe no forged cause either. */
export function powersStayWithTheirRequest(evidence: Evidence): string[] {
  return evidence.removals.flatMap(({ pod, receivedAt }) => {
    const causes = evidence.causesAround(pod.spec?.nodeName, receivedAt);
    if (!causes.some(({ kind, kubectl }) => kind === 'forged' || kubectl)) return [];
    const own = causes.filter((cause) => isFor(cause, pod));
    if (own.length === 0) return [`${keyOf(pod)} was removed, though no request selects it`];
    const mayOverride =
      own.some(({ kind = '', kubectl }) => kubectl || CERTAIN.includes(kind)) ||
      isForced(evidence, pod, receivedAt) ||
      deadlineLeavesNoTime(evidence, pod, receivedAt);
    return objects(pod) && !mayOverride
      ? [`${keyOf(pod)} is bare or has opted out, and no request for it overrides that`]
      : [];
  });
}

export function liveNodeIsDrainedFirst(evidence: Evidence): string[] {
  return evidence.aws.calls.flatMap(({ action, outcome, targets: [instance], time }) => {
    if (action !== 'TerminateInstances' || outcome !== 'ok' || instance?.state !== 'running') return [];
    const node = evidence.liveNodeOf(instance.id, time);
    if (!node) return [];
    return podsThatMustLeave(evidence, node.metadata.name, time)
      .filter((pod) => !isLeftByController(evidence, pod, node, time))
      .map((pod) => `${instance.id} was terminated under ${keyOf(pod)}`);
  });
}
