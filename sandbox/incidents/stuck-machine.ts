import { keyOf, MIRROR_ANNOTATION } from '../api/objects.js';
import type { SandboxNode } from '../builders/nodes.js';
import type { Sandbox } from '../index.js';
import { waitFor } from '../wait.js';

export interface StuckScene {
  readonly node: SandboxNode;
  readonly machine: string;
}

/**
 * OpenShift 4.14: a Ready node with a wedged runtime, tainted by the autoscaler, whose Machine is deleting. Two
 * application pods and a DaemonSet pod stay Terminating, and the MCO's new daemon pod cannot start. With `budgeted`,
 * a healthy pod is rightly held by its budget as well.
 */
export async function stageStuckMachine(sandbox: Sandbox, { size = 26, budgeted = false } = {}): Promise<StuckScene> {
  const { add, api, nodes, openshift, view } = sandbox;
  const [node] = await Promise.all([nodes.add(), nodes.addMany(size - 1), openshift.describe()]);
  const on = node.name;
  const [machine] = await Promise.all([
    openshift.addMachine({ node }),
    openshift.addMco(),
    add.daemonSet({ name: 'node-exporter', grace: 1, toleratesAll: true }),
    add.pod({ name: 'app-1', on, grace: 1 }),
    add.pod({ name: 'app-2', on, grace: 1 }),
    add.pod({ name: 'static', on, bare: true, annotations: { [MIRROR_ANNOTATION]: 'hash' } }),
    budgeted && add.pod({ name: 'ledger', on, grace: 1 }).then(() => add.budget({ name: 'ledger', minAvailable: 1 })),
  ]);
  await sandbox.kubelets.setHealth(on, 'wedged');
  await openshift.autoscaler.markForDeletion(on);
  for (const pod of view.podsOn(on)) {
    const app = pod.metadata.labels?.app;
    if (app === 'machine-config-daemon') await api.delete('pods', keyOf(pod), { gracePeriodSeconds: 0 });
    if (app === 'node-exporter') await api.delete('pods', keyOf(pod));
    if (app === 'node-exporter') await api.patchStatus('pods', keyOf(pod), { status: { phase: 'Failed' } });
  }
  openshift.machineController.start();
  await openshift.deleteMachine(machine);
  await waitFor(() => openshift.machineController.requeues.get(machine), { what: 'the drain to be requeued' });
  await waitFor(async () => (await openshift.mcoRollout()).ready === size - 1, { what: 'the daemon to be missed' });
  return { node, machine };
}
