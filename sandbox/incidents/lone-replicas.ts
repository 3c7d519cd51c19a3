import { Informer } from '../api/informer.js';
import type { SandboxNode } from '../builders/nodes.js';
import type { Sandbox } from '../index.js';
import { waitFor } from '../wait.js';

export interface LoneReplicas {
  readonly count: number;
  readonly startMs: number;
  readonly stopMs: number;
}

/** A node with Deployments of one replica, each behind a Service, and another node for them to move to. */
export async function stageLoneReplicas(
  { nodes, add }: Sandbox,
  { count, ...times }: LoneReplicas,
): Promise<SandboxNode> {
  const [node] = await Promise.all([nodes.add(), nodes.add()]);
  await Promise.all(
    Array.from({ length: count }, (_, index) => `shop-${index}`).flatMap((name) => [
      add.service(name),
      add.deployment({ name, on: node.name, ...times }),
    ]),
  );
  return node;
}

/** By Service, the seconds for which its real EndpointSlices have no ready endpoint: during `work`, and until all are back. */
export async function measureOutages({ api }: Sandbox, work: () => Promise<unknown>): Promise<Map<string, number>> {
  const services = (await api.list('services'))
    .filter(({ spec }) => spec?.selector)
    .map(({ metadata }) => metadata.name);
  const slices = new Informer(api, 'endpointslices');
  const isUp = (service: string): boolean =>
    slices
      .all()
      .some(
        ({ metadata, endpoints }) =>
          metadata.labels?.['kubernetes.io/service-name'] === service &&
          endpoints?.some(({ conditions }) => conditions?.ready),
      );
  const allUp = (): Promise<boolean> =>
    waitFor(() => services.every(isUp), { what: 'every Service to have a ready endpoint' });

  await slices.start();
  try {
    await allUp();
    const seconds = new Map(services.map((service) => [service, 0]));
    const downSince = new Map<string, number>();
    slices.onChange(({ object }) => {
      const service = object.metadata.labels?.['kubernetes.io/service-name'] ?? '';
      const since = downSince.get(service);
      if (!isUp(service)) downSince.set(service, since ?? performance.now());
      else if (since !== undefined && downSince.delete(service))
        seconds.set(service, (seconds.get(service) ?? 0) + (performance.now() - since) / 1000);
    });
    await work();
    await allUp();
    return seconds;
  } finally {
    slices.stop();
  }
}
