import type { Node, Pod } from '../api/objects.js';
import { hasCondition, instanceIdOf } from '../api/objects.js';
import type { Call } from '../aws/gateway.js';
import { CLUSTER_TAGS } from '../builders/nodes.js';
import { volumesOf } from '../simulators/volume-names.js';
import { type Evidence, LAG_MS, recordOf } from './evidence.js';
import { isControlPlane } from './pod-rules.js';

const isSilent = (node: Node): boolean => hasCondition(node, 'Ready', 'Unknown');

export function stops({ aws }: Evidence): Call[] {
  return aws.calls.filter(
    ({ action, outcome, targets }) => action === 'StopInstances' && outcome === 'ok' && targets[0]?.state === 'running',
  );
}

export function fencesNeedLoneSilence(evidence: Evidence): string[] {
  const { history, settings } = evidence;
  return stops(evidence).flatMap(({ targets: [instance], time }) => {
    const node = evidence.liveNodeOf(instance?.id, time);
    if (!node || !instance) return [`${instance?.id} was stopped, though it has no Node`];
    const { name, annotations = {} } = node.metadata;
    const isRequested = evidence.causesAround(name, time).some((cause) => cause.isRequested);
    const silentSince = Date.parse(
      node.status?.conditions?.find(({ type }) => type === 'Ready')?.lastTransitionTime ?? '',
    );
    const areFewSilent = (at: number): boolean => {
      const workers = history.at('nodes', at).filter((each) => !isControlPlane(each));
      // Only a running instance's kubelet can be unexpectedly silent.
      const isMissed = (each: Node): boolean =>
        isSilent(each) &&
        evidence.instanceState(each, at) !== 'stopped' &&
        !workers.some((twin) => instanceIdOf(twin) === instanceIdOf(each) && !isSilent(twin));
      return workers.filter(isMissed).length <= Math.max(1, workers.length / 5);
    };
    // The call may have been decided some time before it arrived, and other nodes may have fallen silent since.
    const decidedFrom = Math.max(
      time - LAG_MS - (settings.lostTimeMs ?? 0),
      history.changes('nodes', name).find(({ object }) => isSilent(object))?.at ?? 0,
    );
    const moments = [
      time,
      decidedFrom + 100,
      ...history
        .changes('nodes')
        .map(({ at }) => at)
        .filter((at) => at > decidedFrom + 100 && at <= time),
    ];
    const isHeld = (pod: Pod): boolean =>
      volumesOf(pod).length > 0 || pod.metadata.ownerReferences?.[0]?.kind === 'StatefulSet';
    const reasons = [
      !isSilent(node) && 'its kubelet was alive',
      !isRequested &&
        !(time >= silentSince + (settings.fenceAfterMs ?? Number.POSITIVE_INFINITY)) &&
        'it had not been silent for fenceAfter',
      isControlPlane(node) && 'it is part of the control plane',
      annotations['machineconfiguration.openshift.io/state'] === 'Working' && 'the MCO was updating it',
      /^i\d|^[a-z]+\d[a-z]*d/.test(instance.type) && 'it has an instance store',
      !Object.keys(instance.tags).some((key) => key in CLUSTER_TAGS) && "it is not this cluster's",
      !evidence.podsOn(name, time).some(isHeld) && 'it held nothing',
      !moments.some(areFewSilent) && 'many nodes were silent',
    ];
    return reasons.flatMap((reason) => (reason ? [`node ${name} was fenced, though ${reason}`] : []));
  });
}

/** Fences that nobody asked for, and whose nodes are still out of service. */
export function unaskedFencesAt(evidence: Evidence, time: number): number {
  const stopped = stops(evidence)
    .filter((call) => call.time <= time)
    .map(({ targets }) => targets[0]?.id);
  return evidence.history
    .at('nodes', time)
    .filter(
      (node) =>
        stopped.includes(instanceIdOf(node)) &&
        node.spec?.unschedulable &&
        !recordOf(node).causes?.some(({ isRequested }) => isRequested),
    ).length;
}
