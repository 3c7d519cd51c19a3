import type { Blocker, Reason } from '../../model/blocker.js';
import type { Machine } from '../../model/cluster.js';
import { type Decision, decision, type Snapshot } from '../../model/decision.js';
import type { MachineRecord } from '../../model/record.js';
import { withFreshProof } from '../proof.js';
import { kindOf, machineObject } from './kinds.js';

export function machineRecord(machine: Machine, changes: Partial<MachineRecord>): MachineRecord {
  return { version: 1, uid: machine.uid, ...machine.record, ...changes };
}

export function takeOverAt({ record }: Machine, { config }: Pick<Snapshot, 'config'>): number | undefined {
  if (record?.handedOverAt === undefined) return undefined;
  return record.handedOverAt + (record.takeOver ? 0 : config.takeOverAfter);
}

/** Another owner's pre-drain hook holds every rung. */
export function preDrainHold(machine: Machine | undefined): Blocker | undefined {
  if (machine?.deletedAt === undefined || machine.preDrainHooks.length === 0) return undefined;
  const object = machineObject(machine);
  return { kind: 'machine-hook', stage: 'preDrain', hooks: machine.preDrainHooks, object, since: machine.deletedAt };
}

/** Rungs 2 and 3, for a stuck Machine whose node is drained or gone. */
export function decideMachine(snapshot: Snapshot, machine: Machine): Decision {
  const { now } = snapshot;
  const blocked = (reason: Reason, since: number, wakeAt: number[] = []): Decision =>
    decision({ blockers: [{ ...reason, object: machineObject(machine), since }], wakeAt });
  const deletedAt = machine.deletedAt ?? now;

  const hold = preDrainHold(machine);
  if (hold) return decision({ blockers: [hold] });
  if (!machine.finalizers.includes(kindOf(machine).finalizer)) {
    return blocked({ kind: 'finalizers', finalizers: machine.finalizers }, deletedAt);
  }
  const until = takeOverAt(machine, snapshot);
  if (until === undefined) {
    const record = machineRecord(machine, { handedOverAt: now, skipsDrain: !machine.skipsDrain });
    return decision({ actions: [{ kind: 'update-machine', machine, record, skipDrain: true }] });
  }
  if (machine.preTerminateHooks.length > 0) {
    return blocked({ kind: 'machine-hook', stage: 'preTerminate', hooks: machine.preTerminateHooks }, deletedAt);
  }
  if (now < until) return blocked({ kind: 'machine-controller', until }, machine.record?.handedOverAt ?? now, [until]);
  return takeOver(snapshot, machine, (reason) => blocked(reason, until));
}

function takeOver(snapshot: Snapshot, machine: Machine, blocked: (reason: Reason) => Decision): Decision {
  const { proof, profile, node } = snapshot;
  if (!proof) return decision({ actions: [{ kind: 'check-instance' }] });
  if (proof.state === 'terminated') {
    // The Node goes first, as that of any terminated instance does.
    return node ? decision() : withFreshProof(snapshot, { actions: [{ kind: 'remove-finalizer', machine }] });
  }
  if (!proof.instance || proof.state === 'shutting-down') {
    return blocked({ kind: 'instance-unconfirmed', state: proof.state });
  }
  const clusterName = profile.clusterName ?? machine.clusterName ?? '';
  if (!proof.instance.clusters.includes(clusterName)) return blocked({ kind: 'foreign-instance' });
  return withFreshProof(snapshot, { actions: [{ kind: 'terminate', instanceId: proof.instance.id }] });
}
