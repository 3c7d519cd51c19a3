import type { SandboxNode } from '../sandbox/builders/nodes.js';
import type { Sandbox } from '../sandbox/index.js';

/** Adds three workers. The first runs a database with a volume, web pods with a budget, DNS and the CSI plugin. */
export async function stageShop({ add, nodes }: Sandbox): Promise<SandboxNode> {
  const namespace = 'shop';
  const [node] = await Promise.all([nodes.add(), nodes.add(), nodes.add(), add.namespace(namespace)]);
  const on = node.name;
  const [claim] = await Promise.all([add.claim('db', { namespace }), add.csiPlugin({ namespace: 'kube-system' })]);
  await Promise.all([
    add.statefulSet({ name: 'db', namespace, on, claims: [claim], stopMs: 2000 }),
    add.deployment({ name: 'web', namespace, on, replicas: 3, stopMs: 400, startMs: 800 }),
    add.deployment({
      name: 'dns',
      namespace: 'kube-system',
      on,
      stopMs: 600,
      spec: { priorityClassName: 'system-cluster-critical' },
    }),
  ]);
  await add.budget({ name: 'web', namespace, maxUnavailable: 1 });
  return node;
}
