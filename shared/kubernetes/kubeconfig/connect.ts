import type { OutgoingHttpHeaders } from 'node:http';
import { BadInput, Failure, messageOf } from '../../errors.js';
import { readText } from '../../input/file.js';
import { MINUTE } from '../../time.js';
import type { Connection } from '../transport.js';
import type { Proof } from './exec-plugin.js';
import { runExecPlugin } from './exec-plugin.js';
import type { KubeconfigChoice } from './load.js';
import { loadKubeconfig, readPem } from './load.js';
import { agentFor, proxyFromEnvironment } from './proxy.js';
import type { KubeCluster, KubeUser } from './schema.js';

/** Reads the files afresh on each call, so a login in another terminal is picked up after a 401. */
export async function connectByKubeconfig(choice: KubeconfigChoice): Promise<Connection> {
  const { cluster, user } = await loadKubeconfig(choice);
  const { server } = cluster;
  const url = new URL(server);
  const agent = await agentFor(url, cluster['proxy-url'] ?? proxyFromEnvironment(url, process.env));
  // Like kubectl, drainward sends no credentials over plain HTTP.
  if (url.protocol === 'http:') return { server, agent, headers: impersonation(user) };

  const ca = await readPem(cluster['certificate-authority-data'], cluster['certificate-authority']);
  const { authorization, cert, key, expiresAt } = await identify(user, cluster, ca).catch((error: unknown) => {
    if (error instanceof BadInput) throw error;
    throw new Failure(`Cannot get credentials for ${server}: ${messageOf(error)}`, false, { cause: error });
  });
  const servername = cluster['tls-server-name'];
  return {
    server,
    agent,
    expiresAt,
    headers: { ...impersonation(user), ...(authorization && { authorization }) },
    tls: { ca, cert, key, rejectUnauthorized: !cluster['insecure-skip-tls-verify'], ...(servername && { servername }) },
  };
}

async function identify(user: KubeUser, cluster: KubeCluster, ca: string | undefined): Promise<Proof> {
  const { token, tokenFile, username, password = '', exec, 'auth-provider': provider } = user;
  const cert = await readPem(user['client-certificate-data'], user['client-certificate']);
  const own = { cert, key: await readPem(user['client-key-data'], user['client-key']) };
  if (tokenFile) {
    const latest = await readText(tokenFile).catch((error: unknown) => token ?? Promise.reject(error));
    return { ...own, authorization: `Bearer ${latest.trim()}`, expiresAt: Date.now() + MINUTE };
  }
  if (token) return { ...own, authorization: `Bearer ${token}` };
  if (username) return { ...own, authorization: `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}` };
  if (provider) return { ...own, authorization: await askAuthProvider(provider) };
  return exec && !cert ? runExecPlugin(exec, cluster, ca) : own;
}

/** client-node knows how to refresh an OIDC token. */
async function askAuthProvider(authProvider: object): Promise<string | undefined> {
  // The package's index would load every API class.
  const { KubeConfig } = await import('@kubernetes/client-node/dist/config.js');
  const config = new KubeConfig();
  const name = 'chosen';
  config.loadFromOptions({
    clusters: [],
    users: [{ name, authProvider }],
    contexts: [{ name, user: name }],
    currentContext: name,
  });
  const headers: Record<string, string> = {};
  await config.applyToHTTPSOptions({ headers });
  return headers.Authorization;
}

function impersonation(user: KubeUser): OutgoingHttpHeaders {
  const extras = Object.entries(user['as-user-extra'] ?? {});
  const headers: [string, string | string[] | undefined][] = [
    ['impersonate-user', user.as],
    ['impersonate-uid', user['as-uid']],
    ['impersonate-group', user['as-groups']],
    ...extras.map(([key, values]): [string, string[]] => [`impersonate-extra-${encodeURIComponent(key)}`, values]),
  ];
  return Object.fromEntries(headers.filter(([, value]) => value?.length));
}
