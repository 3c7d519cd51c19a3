import type { Kube } from './client.js';

/** From this release on, the out-of-service taint frees a node's volumes. Before it, that needs a feature gate. */
const FIRST_WITH_OUT_OF_SERVICE = 26;

export async function ignoresOutOfService(kube: Kube): Promise<boolean> {
  const { gitVersion = '' } = await kube.request<{ gitVersion?: string }>({ method: 'GET', path: '/version' });
  return Number(/^v1\.(\d+)\./.exec(gitVersion)?.[1]) < FIRST_WITH_OUT_OF_SERVICE;
}
