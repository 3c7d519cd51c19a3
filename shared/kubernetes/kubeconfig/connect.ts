import type { OutgoingHttpHeaders } from 'node:http';
import { confirmClusterName } from '../../config/cluster-name.js';
import { BadInput, Failure, messageOf } from '../../errors.js';
import { readText } from '../../input/file.js';
import { MINUTE } from '../../time.js';
import type { Connection } from '../transport.js';
import type { Proof } from './exec-plugin.js';
import { runExecPlugin } from './exec-plugin.js';
import type { Kubeconfig, KubeconfigChoice } from './load.js';
import { loadKubeconfig, readPem } from './load.js';
import { agentFor, proxyFromEnvironment } from './proxy.js';
import type { KubeUser } from './schema.js';

const EKS_HOST = /\.eks\.amazonaws\.com(\.cn)?$|\.api\.aws$/;

/** Reads the files afresh on each call, so a login in another terminal is picked up after a 401. */
export async function connectByKubeconfig(choice: KubeconfigChoice, clusterName?: string): Promise<Connection> {
  const { cluster, user } = await loadKubeconfig(choice);
  const { server } = cluster;
  const url = new URL(server);
  const servername = cluster['tls-server-name'];
  confirmClusterName(clusterName, { name: eksNameOf(user, servername ?? url.hostname), server });
  const agent = await agentFor(url, cluster['proxy-url'] ?? proxyFromEnvironment(url, process.env));
  // Like kubectl, drainward sends no credentials over plain HTTP.
  if (url.protocol === 'http:') return { server, agent, headers: impersonation(user) };

  const ca = await readPem(cluster['certificate-authority-data'], cluster['certificate-authority']);
  const { authorization, cert, key, expiresAt } = await identify(choice, { cluster, user }, ca).catch(
    (error: unknown) => {
      if (error instanceof BadInput) throw error;
      throw new Failure(`Cannot get credentials for ${server}: ${messageOf(error)}`, false, { cause: error });
    },
  );
  return {
    server,
    agent,
    expiresAt,
    headers: { ...impersonation(user), ...(authorization && { authorization }) },
    tls: { ca, cert, key, rejectUnauthorized: !cluster['insecure-skip-tls-verify'], ...(servername && { servername }) },
  };
}

async function identify(
  choice: KubeconfigChoice,
  { cluster, user }: Kubeconfig,
  ca: string | undefined,
): Promise<Proof> {
  const { token, tokenFile, username, password = '', exec, 'auth-provider': provider } = user;
  const cert = await readPem(user['client-certificate-data'], user['client-certificate']);
  const own = { cert, key: await readPem(user['client-key-data'], user['client-key']) };
  if (tokenFile) {
    const latest = await readText(tokenFile).catch((error: unknown) => token ?? Promise.reject(error));
    return { ...own, authorization: `Bearer ${latest.trim()}`, expiresAt: Date.now() + MINUTE };
  }
  if (token) return { ...own, authorization: `Bearer ${token}` };
  if (username) return { ...own, authorization: `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}` };
  if (provider) return { ...own, ...(await (await import('./oidc.js')).proveByOidc(choice)) };
  return exec && !cert ? runExecPlugin(exec, cluster, ca) : own;
}

/**
 * The name of the EKS cluster that this entry logs in to. The token is signed for that name, and no other EKS cluster
 * accepts it. `aws eks update-kubeconfig` and eksctl write such entries.
 */
function eksNameOf({ exec }: KubeUser, host: string): string | undefined {
  if (!exec || !EKS_HOST.test(host)) return undefined;
  const words = exec.args.flatMap((word) => word.split('='));
  const flags = words.includes('get-token') ? ['--cluster-name'] : words[0] === 'token' ? ['-i', '--cluster-id'] : [];
  const at = words.findLastIndex((word) => flags.includes(word));
  return at < 0 ? undefined : words[at + 1];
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
