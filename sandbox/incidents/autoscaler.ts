import { isDaemonSetPod, keyOf } from '../api/objects.js';
import type { SandboxNode } from '../builders/nodes.js';
import type { Sandbox } from '../index.js';
import { waitFor } from '../wait.js';

export interface ScaleDownScene {
  readonly node: SandboxNode;
  readonly machine: string;
}

export interface ScaleDownOutcome {
  readonly result: 'ScaleDown' | 'ScaleDownFailed';
  readonly evictedDaemons: string[];
  readonly podsInError: string[];
}

/** OpenShift 4.11: a database and its volume on a node that the autoscaler finds unneeded. */
export async function stageScaleDown(sandbox: Sandbox): Promise<ScaleDownScene> {
  const { add, nodes, openshift } = sandbox;
  const [node] = await Promise.all([nodes.add(), nodes.add(), openshift.describe({ release: '4.11.50' })]);
  const [claim, machine] = await Promise.all([add.claim(), openshift.addMachine({ node }), add.csiPlugin()]);
  await add.statefulSet({ name: 'db', on: node.name, claims: [claim], stopMs: 700 });
  openshift.machineController.start();
  await openshift.autoscaler.markCandidate(node.name);
  return { node, machine };
}

export async function playScaleDown(sandbox: Sandbox, { node, machine }: ScaleDownScene): Promise<ScaleDownOutcome> {
  const daemons = sandbox.view.podsOn(node.name).filter(isDaemonSetPod).map(keyOf);
  const result = await sandbox.openshift.autoscaler.scaleDown(node.name);
  if (result === 'ScaleDown') await waitFor(() => !sandbox.openshift.machine(machine), { what: 'the Machine to go' });
  const evictions = (await sandbox.audit.read()).filter(({ subresource }) => subresource === 'eviction');
  return {
    result,
    evictedDaemons: daemons.filter((pod) => evictions.some(({ namespace, name }) => pod === `${namespace}/${name}`)),
    podsInError: sandbox.kubelets.journal.filter(({ event }) => event === 'error').map(({ pod }) => pod),
  };
}
