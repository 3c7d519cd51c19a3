import type { Check } from '../model/check.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { findExtras } from '../owners/extras.js';
import { counted } from '../printable.js';
import { checkHooks, checkInstances, checkScheduledEvents } from './checks/aws.js';
import { ok, runCheck, warning } from './checks/check.js';
import * as cluster from './checks/cluster.js';
import { checkMachineHook, checkMco, hasHookableMachines } from './checks/machines.js';

const AWS_REMEDY = "Set the credentials and the region of the cluster's account, with the permission that is named.";

/** Checks the cluster and AWS with the caller's own access. It writes nothing. */
export async function doctor(ports: Ports, observer: Observer): Promise<Check[]> {
  const { kube } = ports;
  const reach = async (): Promise<ReturnType<typeof ok>> => {
    await observer.load({ withMachines: true });
    const { nodes, profile } = observer.snapshot();
    return ok(`${kube.server}: ${profile.flavour}, ${counted(nodes.length, 'node')}, mode ${profile.mode}`);
  };
  const first = await Promise.all([
    runCheck('cluster access', reach, 'Check the address, the network path and the credentials.'),
    runCheck('permissions', () => cluster.checkPermissions(ports)),
  ]);
  if (first[0].status === 'failed') return first;
  const rest = await Promise.all([
    runCheck('service account', () => cluster.checkAccount(ports, observer)),
    runCheck('seal', () => cluster.checkSeal(kube, observer)),
    runCheck('instance tags', () => checkInstances(ports, observer), AWS_REMEDY),
    runCheck('lifecycle hooks', () => checkHooks(ports, observer), AWS_REMEDY),
    runCheck('scheduled events', () => checkScheduledEvents(ports, observer), AWS_REMEDY),
    runCheck('MCO affinity', () => checkMco(kube, observer)),
    ...(hasHookableMachines(observer) ? [runCheck('Machine hook', () => checkMachineHook(kube, observer))] : []),
    runCheck('DaemonSet pods', () => cluster.checkDaemonPods(kube, observer)),
    runCheck('budgets', () => cluster.checkBudgets(observer)),
    runCheck('node conditions', () => cluster.checkConditions(observer)),
    runCheck('other handlers', () => cluster.checkOtherHandlers(kube)),
    runCheck('brake', () => cluster.checkPause(observer)),
  ]);
  const extras = (await findExtras(ports).catch(() => [])).map(({ object, reason, remedy }) => ({
    name: 'rolls',
    ...warning(`${object} ${reason}`, remedy),
  }));
  return [...first, ...rest, ...extras];
}
