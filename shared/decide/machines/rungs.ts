import type { Blocker, Reason } from '../../model/blocker.js';
import type { Machine, Node } from '../../model/cluster.js';
import { type Decision, decision, NO_CONTENTS, type Snapshot } from '../../model/decision.js';
import type { MachineRecord } from '../../model/record.js';
import { UPSTREAM } from '../../names.js';
import type { Drain } from '../drain/stage.js';
import { budgetsOf, budgetsReason, type Spent, spend } from '../facts/budgets.js';
import { isDead, withFreshProof } from '../facts/instances.js';
import { kindOf, machineObject } from '../facts/machine-kinds.js';
import { presentPods } from '../facts/pod-groups.js';
import { hasExited, isMirror, podObject } from '../facts/pods.js';
import { about } from '../facts/subject.js';
import { holdNode } from './node-hold.js';

export function machineRecord(machine: Machine, changes: Partial<MachineRecord>): MachineRecord {
  return { version: 1, uid: machine.uid, ...machine.record, ...changes };
}

export function takeOverAt({ record }: Machine, { config }: Pick<Snapshot, 'config'>): number | undefined {
  if (record?.handedOverAt === undefined) return undefined;
  return record.handedOverAt + (record.takeOver ? 0 : config.takeOverAfter);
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
  if (until === undefined) return handOver(snapshot, machine, drain);
  if (machine.preTerminateHooks.length > 0) {
    return blocked({ kind: 'machine-hook', stage: 'preTerminate', hooks: machine.preTerminateHooks }, deletedAt);
  }
  if (now < until) return blocked({ kind: 'machine-controller', until }, machine.record?.handedOverAt ?? now, [until]);
  return takeOver(snapshot, machine, (reason) => blocked(reason, until));
}

/** Rung 2: tells the controller to skip its drain, unless that would bypass a budget. */
function handOver(snapshot: Snapshot, machine: Machine, drain: Drain | undefined): Decision {
  const blockers =
    drain && !machine.record?.force && !isDead(snapshot.proof)
      ? budgetsInTheWay(snapshot, machine, drain.options.since)
      : [];
  if (blockers.length > 0) return decision({ blockers });
  const skipAnnotations = kindOf(machine).skipAnnotationsFor(machine, snapshot.now);
  const leversWere = Object.fromEntries(
    Object.keys(skipAnnotations).map((key) => [key, machine.skipAnnotations[key] ?? null]),
  );
  const record = machineRecord(machine, {
    handedOverAt: snapshot.now,
    skipsDrain: Object.keys(skipAnnotations).length > 0,
    leversWere,
  });
  return decision({ actions: [holdNode(snapshot) ?? { kind: 'update-machine', machine, record, skipAnnotations }] });
}

/**
 * The budgets that skipping the controller's drain would bypass. The pods that are left end with the instance, whereas
 * that drain would have evicted them.
 */
export function budgetsInTheWay({ contents = NO_CONTENTS }: Snapshot, machine: Machine, since: number): Blocker[] {
  const spent: Spent = new Map();
  return presentPods(contents)
    .filter((pod) => !pod.deletion && !hasExited(pod) && !isMirror(pod) && kindOf(machine).wouldEvict(pod))
    .flatMap((pod) => {
      const budgets = budgetsOf(pod, contents.budgets);
      const reason = spend(pod, budgets, spent) ? undefined : budgetsReason(pod, budgets);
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
