import { groupBy } from '../group.js';
import type { LocalService } from '../model/cluster.js';
import type { Served } from '../model/workloads.js';
import { unless } from './answer.js';
import type { Kube } from './client.js';
import { pathOf } from './paths.js';
import { readLocalService } from './read.js';
import type { WireEndpointSlice } from './wire.js';

/** Most Services have no balancer. From Kubernetes 1.31 the server can leave them out; an older one answers 400. */
export async function listLocalServices(kube: Kube): Promise<LocalService[]> {
  const path = pathOf('services');
  const narrow = await kube.list(path, readLocalService, { fieldSelector: 'spec.type!=ClusterIP' }).catch(unless(400));
  return (narrow ?? (await kube.list(path, readLocalService))).items;
}

/**
 * Goes by the endpoints and not by the selector, because a database's operator may keep them itself. A Service with a
 * ready endpoint that is no pod is left out, since no drain can take it down.
 */
export async function listServed(kube: Kube, namespace?: string, { withUnready = false } = {}): Promise<Served[]> {
  const read = (wire: WireEndpointSlice): Slice | undefined => readSlice(wire, withUnready);
  const { items } = await kube.list(pathOf('endpointslices', { namespace }), read);
  return [...groupBy(items, ({ object }) => object)].flatMap(([object, slices]) => {
    const all = slices.flatMap(({ endpoints }) => endpoints);
    const endpoints = all.filter((endpoint) => endpoint !== undefined);
    const isServed = all.length > 0 && endpoints.length === all.length;
    return isServed ? [{ object, namespace: slices[0]?.namespace ?? '', endpoints }] : [];
  });
}

type Slice = Omit<Served, 'endpoints'> & { readonly endpoints: (Served['endpoints'][number] | undefined)[] };

function readSlice(
  { metadata: { namespace = '', labels } = {}, endpoints }: WireEndpointSlice,
  withUnready: boolean,
): Slice | undefined {
  const name = labels?.['kubernetes.io/service-name'];
  if (!name) return undefined;
  // With `publishNotReadyAddresses`, `ready` is always true, and only `serving` tells.
  const ready = (endpoints ?? []).filter(
    ({ conditions: { serving, ready, terminating } = {} }) =>
      withUnready || ((serving ?? ready ?? true) && !terminating),
  );
  return {
    object: `service/${namespace}/${name}`,
    namespace,
    endpoints: ready.map(({ targetRef, nodeName }) =>
      targetRef?.kind === 'Pod' && targetRef.name ? { pod: targetRef.name, node: nodeName } : undefined,
    ),
  };
}
