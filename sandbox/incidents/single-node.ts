import type { SandboxNode } from '../builders/nodes.js';
import type { Sandbox } from '../index.js';

/** A single-node cluster whose SR-IOV operator has `disableDrain` off. */
export async function stageSingleNode(sandbox: Sandbox, release = '4.14.10'): Promise<SandboxNode> {
  const { add, nodes, openshift } = sandbox;
  const [node] = await Promise.all([
    nodes.add({ controlPlane: true }),
    openshift.describe({ topology: 'SingleReplica', release }),
    openshift.addSriov({ disableDrain: false }),
  ]);
  await Promise.all(['router', 'radio-unit', 'console'].map((name) => add.deployment({ name })));
  return node;
}

/** Applies a new SR-IOV policy, and gives the pods that were restarted for it. */
export async function playSriovPolicy(sandbox: Sandbox, node: SandboxNode): Promise<string[]> {
  await sandbox.openshift.applySriovPolicy(node.name);
  return sandbox.kubelets.journal.filter(({ event }) => event === 'sigterm').map(({ pod }) => pod);
}
