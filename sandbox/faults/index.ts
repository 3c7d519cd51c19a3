import { readFile } from 'node:fs/promises';
import { aws, kubernetes } from './dialects.js';
import { type FaultProxy, startProxy } from './proxy.js';

export { crashAt, seededMix } from './plans.js';
export type { Decide, Fault, FaultProxy, ProxiedRequest } from './proxy.js';

export interface ApiServer {
  url: string;
  certFile: string;
  keyFile: string;
}

/** Presents the API server's own certificate, so a kubeconfig needs only its `server` changed. Bearer tokens pass. */
export async function startKubernetesProxy({
  url,
  certFile,
  keyFile,
}: ApiServer): Promise<FaultProxy & { ca: string }> {
  const [cert, key] = await Promise.all([readFile(certFile, 'utf8'), readFile(keyFile, 'utf8')]);
  return Object.assign(await startProxy(url, kubernetes, { cert, key }), { ca: cert });
}

/** Use its `url` as AWS_ENDPOINT_URL. Here `429` is each service's own throttling error. */
export function startAwsProxy(endpoint: string): Promise<FaultProxy> {
  return startProxy(endpoint, aws);
}
