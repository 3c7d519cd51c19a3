import type { SandboxNode } from '../builders/nodes.js';
import type { Sandbox } from '../index.js';
import { waitFor } from '../wait.js';

export interface DeletionScene {
  readonly node: SandboxNode;
  readonly machine: string;
}

export interface DeletionOutcome {
  /** Whether the mount helper and the system-critical pod were told to stop only after the database had stopped. */
  readonly keptOrder: boolean;
  readonly attachedAtTermination: number;
}

/** A healthy worker with a database on a volume, its mount helper, and a system-critical pod. */
export async function stageMachineDeletion(sandbox: Sandbox): Promise<DeletionScene> {
  const { add, nodes, openshift, attacher } = sandbox;
  const [node] = await Promise.all([nodes.add(), nodes.add(), openshift.describe()]);
  const on = node.name;
  const [claim, machine] = await Promise.all([add.claim(), openshift.addMachine({ node }), add.csiPlugin()]);
  await Promise.all([
    add.statefulSet({ name: 'db', on, claims: [claim], stopMs: 1500 }),
    add.pod({ name: 'mount-helper', on, labels: { 'app.kubernetes.io/name': 'juicefs-mount' } }),
    add.pod({ name: 'dns', namespace: 'kube-system', on, spec: { priorityClassName: 'system-cluster-critical' } }),
  ]);
  attacher.detachMs = 1500;
  openshift.machineController.start();
  return { node, machine };
}

/** Waits for the deleted Machine to go, and says how its node's pods and volumes fared. */
export async function watchMachineDeletion(
  sandbox: Sandbox,
  { node, machine }: DeletionScene,
): Promise<DeletionOutcome> {
  await waitFor(() => !sandbox.openshift.machine(machine), { what: 'the Machine to go' });
  const timeOf = (pod: string, event: string): number =>
    sandbox.kubelets.journal.find((it) => it.pod === pod && it.event === event)?.at ?? Number.NaN;
  const stoppedAt = timeOf('default/db-0', 'stopped');
  const endedAt = sandbox.instanceChanges.find(({ id }) => id === node.instanceId)?.at ?? Number.NaN;
  return {
    keptOrder: ['default/mount-helper', 'kube-system/dns'].every((pod) => timeOf(pod, 'sigterm') >= stoppedAt),
    attachedAtTermination: sandbox.history
      .at('volumeattachments', endedAt)
      .filter(({ spec }) => spec.nodeName === node.name).length,
  };
}
