import { kindOf } from '../../decide/facts/machine-kinds.js';
import { isReportOnly } from '../../decide/facts/pause.js';
import { deservesHook, lettingGo } from '../../decide/index.js';
import { stalledBy, whyRolloutFails } from '../../guards/pure/mco.js';
import type { Kube } from '../../kubernetes/client.js';
import type { Machine } from '../../model/cluster.js';
import { machineOf, type Snapshot } from '../../model/decision.js';
import { MCO } from '../../names.js';
import { findInvalidMachines } from '../../observe/invalid-machines.js';
import type { Observer } from '../../observe/observer.js';
import { readMcoDaemon } from '../../openshift/mco-daemon.js';
import { counted } from '../../printable.js';
import { explainAll } from '../../text/blockers.js';
import { look, spelledOut } from '../../text/remedy.js';
import { type CheckResult, failed, ok, skipped, some, warning } from './check.js';

export async function checkMco(kube: Kube, observer: Observer): Promise<CheckResult> {
  const daemon = await readMcoDaemon(kube);
  if (!daemon) return skipped('this cluster has no Machine Config Operator');
  const snapshot = observer.snapshot();
  const [stall] = explainAll(stalledBy(daemon.rollout, daemon.pods, observer.subjects(), snapshot), snapshot, '');
  if (stall) return failed(`${stall.object} ${stall.reason}`, stall.remedy);
  if (!daemon.hasAffinity) {
    if (isReportOnly(snapshot.profile)) return skipped('the mode is report');
    return failed('it is missing, so the MCO counts deleting Machines', 'Run drainward install as an administrator.');
  }
  const why = whyRolloutFails(daemon.rollout);
  if (!why) return ok('the daemon leaves out Nodes labelled drainward/deleting');
  return warning(
    `it is there, but the MCO's check of its daemon fails: ${why}`,
    spelledOut(
      [
        "If that lasts, check the daemon's pods.",
        look('To list them', 'oc', 'get', 'pods', '-n', MCO.namespace, '-o', 'wide'),
      ],
      snapshot.config.reach,
    ).remedy,
  );
}

export function hasHookableMachines(observer: Observer): boolean {
  return observer.machines.items.some((machine) => kindOf(machine).hasHooks);
}

export async function checkMachineHook(kube: Kube, observer: Observer): Promise<CheckResult> {
  const base = observer.snapshot();
  const snapshots = observer.subjects().map((subject) => ({ ...base, ...observer.partsOf(subject) }));
  const namesWhere = (holds: (machine: Machine, snapshot: Snapshot) => boolean): string[] =>
    snapshots.flatMap((snapshot) => {
      const machine = machineOf(snapshot);
      return machine && holds(machine, snapshot) ? [machine.name] : [];
    });
  const sweep = 'Run drainward sweep, or check that the deployed sweep runs and has this configuration.';
  const [first, ...others] = await findInvalidMachines(kube, observer);
  const [invalid] = first ? explainAll([first[1]], { ...base, machine: observer.machines.get(first[0]) }, '') : [];
  if (invalid) {
    const more = others.length > 0 ? `. The same holds for ${some(others.map(([, { object }]) => object))}` : '';
    return warning(`${invalid.object} ${invalid.reason}${more}`, invalid.remedy);
  }
  const leftBehind = namesWhere((_, snapshot) => lettingGo(snapshot)?.kind === 'remove-hook');
  if (leftBehind.length > 0) return failed(`drainward's hook should be gone from ${some(leftBehind)}`, sweep);
  if (!base.config.machineHook)
    return skipped('machineHook is off, so a deleted Machine is drained in no order. Turning it on is recommended');
  const missing = namesWhere(
    (machine, snapshot) => !machine.hasOurHook && machine.deletedAt === undefined && deservesHook(machine, snapshot),
  );
  if (missing.length > 0) return warning(`drainward's hook is missing on ${some(missing)}`, sweep);
  return ok(`${counted(namesWhere(({ hasOurHook }) => hasOurHook).length, 'Machine')} with drainward's hook`);
}
