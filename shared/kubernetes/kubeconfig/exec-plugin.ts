import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import * as z from 'zod';
import { messageOf } from '../../errors.js';
import { jsonOrNothing } from '../../input/document.js';
import type { ExecPlugin, KubeCluster } from './schema.js';

const CLUSTER_EXTENSION = 'client.authentication.k8s.io/exec';

const answerSchema = z.object({
  apiVersion: z.string(),
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
  }),
});

export interface Proof {
  readonly authorization?: string;
  readonly cert?: string;
  readonly key?: string;
  readonly expiresAt?: number;
}

/** Runs a credential plugin as kubectl does. It shares our terminal, so that its prompts and login URLs are seen. */
export async function runExecPlugin(plugin: ExecPlugin, cluster: KubeCluster, ca: string | undefined): Promise<Proof> {
  const { apiVersion, command, args, env, interactiveMode, installHint } = plugin;
  const interactive = interactiveMode !== 'Never' && process.stdin.isTTY === true;
  if (interactiveMode === 'Always' && !interactive) throw new Error(`${command} needs a terminal on standard input`);
  const spec = { interactive, cluster: plugin.provideClusterInfo ? clusterInfo(cluster, ca) : undefined };
  const child = spawn(command, args, {
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    env: {
      ...process.env,
      ...Object.fromEntries(env.map(({ name, value = '' }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }),
    },
  });
  const [output, [status, signal]] = await Promise.all([text(child.stdout), once(child, 'close')]).catch(
    (error: unknown) => {
      throw new Error(`${command} cannot be run (${messageOf(error)})${installHint ? `\n${installHint}` : ''}`);
    },
  );
  if (status !== 0) throw new Error(`${command} ended with ${signal ?? `status ${status}`}`);

  // The output is a secret, so no error quotes it.
  const answer = answerSchema.safeParse(jsonOrNothing(output)).data;
  if (answer?.apiVersion !== apiVersion) throw new Error(`${command} printed no ExecCredential of ${apiVersion}`);
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = answer.status;
  if (!token && !(cert && key)) throw new Error(`${command} gave neither a token nor a certificate with its key`);
  return {
    authorization: token ? `Bearer ${token}` : undefined,
    cert: cert || undefined,
    key: key || undefined,
    expiresAt: expirationTimestamp ? Date.parse(expirationTimestamp) : undefined,
  };
}

function clusterInfo(cluster: KubeCluster, ca: string | undefined): object {
  return {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'],
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'] || undefined,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'proxy-url': cluster['proxy-url'],
    config: cluster.extensions.find(({ name }) => name === CLUSTER_EXTENSION)?.extension ?? null,
  };
}
