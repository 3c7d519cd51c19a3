import type { LocalService } from '../model/cluster.js';
import { unless } from './answer.js';
import type { Kube } from './client.js';
import { pathOf } from './paths.js';
import { readLocalService } from './read.js';

/** Most Services have no balancer. From Kubernetes 1.31 the server can leave them out; an older one answers 400. */
export async function listLocalServices(kube: Kube): Promise<LocalService[]> {
  const path = pathOf('services');
  const narrow = await kube.list(path, readLocalService, { fieldSelector: 'spec.type!=ClusterIP' }).catch(unless(400));
  return (narrow ?? (await kube.list(path, readLocalService))).items;
}
