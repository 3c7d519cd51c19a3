import type { Blocker, Reason } from '../../model/blocker.js';
import type { Labels, Machine, Node, Pod } from '../../model/cluster.js';
import { combine, type Decision, decision, NO_CONTENTS, type Snapshot } from '../../model/decision.js';
import type { MachineRecord } from '../../model/record.js';
import { UPSTREAM } from '../../names.js';
import { SECOND } from '../../time.js';
import type { Drain } from '../drain/stage.js';
import { budgetsOf, budgetsReason, type Spent, spend } from '../facts/budgets.js';
import { isDead, withFreshProof } from '../facts/instances.js';
import { kindOf, machineObject } from '../facts/machine-kinds.js';
import { presentPods } from '../facts/pod-groups.js';
import { hasExited, isMirror, podObject } from '../facts/pods.js';
import { about } from '../facts/subject.js';
import { holdNode } from './node-hold.js';

/** A kubelet may take this long after a pod's grace to end it. */
const KILLED_WITHIN = 2 * SECOND;

export function machineRecord(machine: Machine, changes: Partial<MachineRecord>): MachineRecord {
  return { version: 1, uid: machine.uid, ...machine.record, ...changes };
}

/** Whether the Machine's webhook has only just said that it no longer validates. An older answer is asked for again. */
function isInvalid({ machineRefusal, now }: Snapshot): boolean {
  return machineRefusal?.isInvalid === true && now < machineRefusal.retryAt;
}

/** Whether our hook holds a deletion, and cannot be removed. Its controller can then never go on. */
export function isTrapped(machine: Machine, snapshot: Snapshot): boolean {
  return machine.hasOurHook && machine.deletedAt !== undefined && isInvalid(snapshot);
}

export function takeOverAt(machine: Machine, snapshot: Snapshot): number | undefined {
  const { record, deletedAt } = machine;
  const { config, machineRefusal } = snapshot;
  if (record?.handedOverAt !== undefined) return record.handedOverAt + (record.takeOver ? 0 : config.takeOverAfter);
  if (isTrapped(machine, snapshot)) return machineRefusal?.since;
  return isInvalid(snapshot) && deletedAt !== undefined
    ? deletedAt + config.stuckAfter + config.takeOverAfter
    : undefined;
}

/** Why nothing may be done for this deletion: the Machine is paused, or another owner has a pre-drain hook on it. */
export function machineHold(machine: Machine | undefined): Blocker | undefined {
  if (machine?.deletedAt === undefined) return undefined;
  const where = { object: machineObject(machine), since: machine.deletedAt };
  if (machine.isPaused) return { kind: 'machine-paused', ...where };
  const hooks = machine.preDrainHooks;
  return hooks.length > 0 ? { kind: 'machine-hook', stage: 'preDrain', hooks, ...where } : undefined;
}

/**
 * A stuck Machine is finished in up to three steps, called rungs: (1) drain its node, (2) tell its controller to skip
 * its own drain, and (3) terminate the instance and remove the controller's finalizer. This decides rungs 2 and 3, once
 * the node is drained or gone.
 */
export function decideMachine(snapshot: Snapshot, machine: Machine, drain?: Drain): Decision {
  const { now } = snapshot;
  const blocked = (reason: Reason, since: number, wakeAt: number[] = []): Decision =>
    decision({ blockers: [{ ...reason, object: machineObject(machine), since }], wakeAt });
  const deletedAt = machine.deletedAt ?? now;

  const hold = machineHold(machine);
  if (hold) return decision({ blockers: [hold] });
  if (!machine.finalizers.includes(kindOf(machine).finalizer)) {
    return blocked({ kind: 'finalizers', finalizers: machine.finalizers }, deletedAt);
  }
  const until = takeOverAt(machine, snapshot);
  const isHandedOver = machine.record?.handedOverAt !== undefined;
  const waiting = podsInTheWay(snapshot, machine, isHandedOver ? undefined : drain);
  if (waiting) return waiting;
  // Rung 3 follows rung 2, unless the Machine cannot take the write.
  if (until === undefined || (!isHandedOver && now < until))
    return combine(handOver(snapshot, machine), { wakeAt: until === undefined ? [] : [until] });
  if (machine.preTerminateHooks.length > 0) {
    return blocked({ kind: 'machine-hook', stage: 'preTerminate', hooks: machine.preTerminateHooks }, deletedAt);
  }
  if (now >= until) return takeOver(snapshot, machine, (reason) => blocked(reason, until));
  // Karpenter's time is brought forward once its pods have gone.
  if (machine.kind === 'karpenter' && Object.keys(leversFor(snapshot, machine)).length > 0)
    return handOver(snapshot, machine);
  return blocked({ kind: 'machine-controller', until }, machine.record?.handedOverAt ?? now, [until]);
}

/** Rung 2: tells the controller to skip its drain. */
function handOver(snapshot: Snapshot, machine: Machine): Decision {
  const skipAnnotations = leversFor(snapshot, machine);
  const { handedOverAt, leversWere: earlier } = machine.record ?? {};
  const leversWere = {
    ...Object.fromEntries(Object.keys(skipAnnotations).map((key) => [key, machine.skipAnnotations[key] ?? null])),
    ...earlier,
  };
  const record = machineRecord(machine, {
    handedOverAt: handedOverAt ?? snapshot.now,
    skipsDrain: Object.keys(leversWere).length > 0,
    leversWere,
  });
  return decision({ actions: [holdNode(snapshot) ?? { kind: 'update-machine', machine, record, skipAnnotations }] });
}

function leversFor(snapshot: Snapshot, machine: Machine): Labels {
  return kindOf(machine).skipAnnotationsFor(machine, snapshot.now, leftToController(snapshot, machine));
}

/** The pods that drainward has left running, and that the controller's own drain would stop or is stopping. */
function leftToController({ contents = NO_CONTENTS, proof, now }: Snapshot, machine: Machine): Pod[] {
  if (isDead(proof)) return [];
  return presentPods(contents).filter(
    (pod) =>
      !hasExited(pod) &&
      !isMirror(pod) &&
      kindOf(machine).wouldEvict(pod) &&
      (!pod.deletion || now < pod.deletion.endsAt + KILLED_WITHIN),
  );
}

/**
 * The pods that are left end with the instance. One that the controller is stopping gets its grace first. With `drain`,
 * this also asks whether the others hold the rung.
 */
function podsInTheWay(snapshot: Snapshot, machine: Machine, drain: Drain | undefined): Decision | undefined {
  const stopping = leftToController(snapshot, machine).flatMap(({ deletion, ...pod }) =>
    deletion
      ? [{ kind: 'terminating', object: podObject(pod), since: snapshot.now, endsAt: deletion.endsAt } as const]
      : [],
  );
  const holds = drain && !drain.options.force ? holdsOnSkipping(snapshot, machine, drain.options.since) : [];
  const wakeAt = [
    ...stopping.map(({ endsAt }) => endsAt + KILLED_WITHIN),
    ...holds.flatMap((hold) => ('until' in hold && hold.until) || []),
  ];
  return stopping.length + holds.length > 0 ? decision({ blockers: [...holds, ...stopping], wakeAt }) : undefined;
}

/** The budgets and the deliberate waits that the controller's own drain would honour, and that skipping it would not. */
export function holdsOnSkipping(snapshot: Snapshot, machine: Machine, since: number): Blocker[] {
  const spent: Spent = new Map();
  return leftToController(snapshot, machine)
    .filter((pod) => !pod.deletion)
    .flatMap((pod) => {
      const budgets = budgetsOf(pod, snapshot.contents?.budgets ?? []);
      const reason = pod.awaited ?? (spend(pod, budgets, spent) ? undefined : budgetsReason(pod, budgets));
      return reason ? [{ ...reason, object: podObject(pod), since }] : [];
    });
}

/**
 * The annotations that undo rung 2. An older record has no `leversWere`, and could only have set OpenShift's
 * annotation.
 */
export function skipAnnotationsBefore({ record }: Machine): Record<string, string | null> {
  return record?.leversWere ?? (record?.skipsDrain ? { [UPSTREAM.excludeNodeDraining]: null } : {});
}

/** Rung 3: terminates the instance, and removes the controller's finalizer once the instance and the Node have gone. */
function takeOver(snapshot: Snapshot, machine: Machine, blocked: (reason: Reason) => Decision): Decision {
  const { proof, profile, node } = snapshot;
  if (!proof) return decision({ actions: [{ kind: 'check-instance' }] });
  if (proof.state === 'terminated') {
    // The Node must go first. The `dead-instance` cause deletes it, as it does for any terminated instance.
    return node
      ? releaseNode(snapshot, machine, node)
      : withFreshProof(snapshot, { actions: [{ kind: 'remove-finalizer', machine }] });
  }
  if (!proof.instance || proof.state === 'shutting-down')
    return blocked({ kind: 'instance-unconfirmed', state: proof.state });
  if (proof.instance.isManaged || node?.isAutoMode) return blocked({ kind: 'managed-instance' });
  const clusterName = profile.clusterName ?? machine.clusterName;
  // If the cluster's name is not known, the instance counts as ours only if it has a Node here.
  const isOurs = clusterName === undefined ? node !== undefined : proof.instance.clusters.includes(clusterName);
  if (!isOurs) return blocked({ kind: 'foreign-instance' });
  return withFreshProof(snapshot, { actions: [{ kind: 'terminate', instanceId: proof.instance.id }] });
}

function releaseNode(snapshot: Snapshot, machine: Machine, node: Node): Decision {
  const { finalizer, holdsNode } = kindOf(machine);
  if (node.deletedAt === undefined) return decision();
  if (holdsNode && node.finalizers.includes(finalizer)) {
    return withFreshProof(snapshot, { actions: [{ kind: 'remove-node-finalizer', node, finalizer }] });
  }
  return decision({ blockers: [about(snapshot, { kind: 'finalizers', finalizers: node.finalizers }, node.deletedAt)] });
}
