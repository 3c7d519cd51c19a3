import type { Check } from '../model/check.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { counted } from '../printable.js';
import { checkHooks, checkInstances } from './checks/aws.js';
import { check, ok } from './checks/check.js';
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
    check('cluster access', reach, 'Check the address, the network path and the credentials.'),
    check('permissions', () => cluster.checkPermissions(ports)),
  ]);
  if (first[0].status === 'failed') return first;
  const rest = await Promise.all([
    check('service account', () => cluster.checkAccount(ports, observer)),
    check('seal', () => cluster.checkSeal(kube, observer)),
    check('instance tags', () => checkInstances(ports, observer), AWS_REMEDY),
    check('lifecycle hooks', () => checkHooks(ports, observer), AWS_REMEDY),
    check('MCO affinity', () => checkMco(kube, observer)),
    ...(hasHookableMachines(observer) ? [check('Machine hook', () => checkMachineHook(observer))] : []),
    check('DaemonSet pods', () => cluster.checkDaemonPods(kube, observer)),
    check('budgets', () => cluster.checkBudgets(observer)),
    check('other handlers', () => cluster.checkOtherHandlers(kube)),
    check('brake', () => cluster.checkBrake(observer)),
  ]);
  return [...first, ...rest];
}
