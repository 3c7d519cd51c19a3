import { hasCondition, instanceIdOf, isFinished, keyOf, type Machine, type Node, type Pod } from '../api/objects.js';
import { CLUSTER_API_FINALIZER } from '../machines/cluster-api.js';
import type { DrainRuleSpec } from '../machines/drain-rules.js';
import { matches } from '../machines/drain-rules.js';
import {
  isSparedByKarpenter,
  KARPENTER_FINALIZER,
  refusesDisruption,
  terminationTimeOf,
} from '../machines/karpenter.js';
import type { Evidence } from './evidence.js';
import { graceMs } from './pod-classes.js';
import { isForced } from './timing-rules.js';

function deletingMachineOf(evidence: Evidence, pod: Pod, time: number): Machine | undefined {
  const instances = evidence.nodesOf(pod, time).map(instanceIdOf);
  return evidence.history
    .at('machines', time)
    .find((machine) => machine.metadata.deletionTimestamp && instances.includes(instanceIdOf(machine)));
}

/** What a MachineDrainRule says of the pod. The checker goes by the rules' pod selectors alone. */
function behaviourOf(evidence: Evidence, pod: Pod, time: number): string | undefined {
  if (!deletingMachineOf(evidence, pod, time)?.metadata.finalizers?.includes(CLUSTER_API_FINALIZER)) return undefined;
  return evidence.audit
    .filter(({ resource, verb }) => resource === 'machinedrainrules' && verb === 'create')
    .map(({ body }) => (body as { spec: DrainRuleSpec }).spec)
    .find(({ pods = [{}] }) => pods.some(({ selector }) => matches(selector, pod)))?.drain.behavior;
}

/** Whether the Machine's own controller would let the instance end under this pod. */
export function isLeftByController(evidence: Evidence, pod: Pod, node: Node, time: number): boolean {
  const isUnheard = hasCondition(node, 'Ready', 'Unknown') && pod.metadata.deletionTimestamp !== undefined;
  return isUnheard || behaviourOf(evidence, pod, time) === 'Skip';
}

export function deliberateWaitsHold(evidence: Evidence): string[] {
  return evidence.removals.flatMap(({ pod, receivedAt }) => {
    const causes = evidence.causesAround(pod.spec?.nodeName, receivedAt);
    const isOnlyForMachine = causes.every(({ kind }) => kind === 'stuck-machine' || kind === 'machine-deletion');
    const machine = deletingMachineOf(evidence, pod, receivedAt);
    if (!machine || !isOnlyForMachine || isForced(evidence, pod, receivedAt)) return [];
    const karpenterWaits =
      machine.metadata.finalizers?.includes(KARPENTER_FINALIZER) &&
      refusesDisruption(pod, receivedAt) &&
      !isSparedByKarpenter(pod) &&
      receivedAt < terminationTimeOf(machine) - graceMs(pod) - 1000;
    const isRuledOut = ['Skip', 'WaitCompleted'].includes(behaviourOf(evidence, pod, receivedAt) ?? '');
    return !isFinished(pod) && (karpenterWaits || isRuledOut)
      ? [`${keyOf(pod)} was removed, though the controller of ${keyOf(machine)} leaves it on purpose`]
      : [];
  });
}

export function createdNodesAreDead(evidence: Evidence): string[] {
  return evidence.writes
    .filter(({ resource, verb }) => resource === 'nodes' && verb === 'create')
    .flatMap(({ body, name, receivedAt }) => {
      const node = body as Node;
      const wasItsNode = evidence.history
        .changes('nodes', name)
        .some(({ type, object }) => type === 'DELETED' && instanceIdOf(object) === instanceIdOf(node));
      const isDead = evidence.instanceState(node, receivedAt) === 'terminated';
      return wasItsNode && isDead && node.spec?.unschedulable
        ? []
        : [`node ${name} was created, and is not the cordoned Node of a terminated instance`];
    });
}
