import { existsSync } from 'node:fs';
import type { Agent } from 'node:http';
import type { RequestOptions } from 'node:https';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
// The package's index would add every API class to the start-up time.
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { BadInput, Failure, messageOf } from '../errors.js';
import { readText } from '../input/file.js';
import { suggestion } from '../input/suggest.js';
import { quoted } from '../printable.js';
import type { Connection } from './transport.js';

export interface KubeconfigChoice {
  readonly kubeconfig?: string;
  readonly context?: string;
}

/** Finds the files as kubectl does: the flag, then KUBECONFIG, then the home folder. The first to name a thing wins. */
export async function loadKubeconfig({ kubeconfig, context }: KubeconfigChoice): Promise<KubeConfig> {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const candidates = listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')];
  const files = kubeconfig === undefined ? candidates.filter((file) => existsSync(file)) : [kubeconfig];
  const merged = new KubeConfig();
  if (files.length > 0) {
    const parts = await Promise.all(files.map(loadFile));
    merged.loadFromOptions({
      clusters: parts.flatMap(({ clusters }) => clusters),
      users: parts.flatMap(({ users }) => users),
      contexts: parts.flatMap(({ contexts }) => contexts),
      currentContext: parts.find(({ currentContext }) => currentContext)?.currentContext,
    });
  } else if (process.env.KUBERNETES_SERVICE_HOST && listed.length === 0) {
    merged.loadFromCluster();
  } else {
    throw new BadInput(`There is no kubeconfig at ${candidates.join(' or ')}. Give --kubeconfig, or use --remote.`);
  }
  return withContext(merged, context ?? merged.currentContext);
}

async function loadFile(file: string): Promise<KubeConfig> {
  const text = await readText(file);
  const config = new KubeConfig();
  try {
    if (text.trim() !== '') config.loadFromString(text);
    config.makePathsAbsolute(dirname(resolve(file)));
  } catch (error) {
    // The parser's later lines quote the file, which holds credentials.
    throw new BadInput(`Cannot use the kubeconfig ${file}: ${messageOf(error).split('\n')[0]}`);
  }
  return config;
}

function withContext(config: KubeConfig, name: string | undefined): KubeConfig {
  const names = config.contexts.map((context) => context.name);
  if (!name) throw new BadInput('The kubeconfig has no current context. Give --context.');
  if (!names.includes(name))
    throw new BadInput(`The kubeconfig has no context ${quoted(name)}.${suggestion(name, names)}`);
  config.setCurrentContext(name);
  const server = config.getCurrentCluster()?.server;
  if (!server || !URL.canParse(server))
    throw new BadInput(`The context ${quoted(name)} names no cluster with a server.`);
  return config;
}

/** Reads the files afresh on each call, so a login in another terminal is picked up after a 401. */
export async function connectByKubeconfig(choice: KubeconfigChoice): Promise<Connection> {
  const config = await loadKubeconfig(choice);
  const server = config.getCurrentCluster()?.server ?? '';
  const options: RequestOptions = { headers: {} };
  try {
    await config.applyToHTTPSOptions(options);
  } catch (error) {
    throw new Failure(`Cannot get credentials for ${server}: ${messageOf(error)}`, false, { cause: error });
  }
  const basic = options.auth && { authorization: `Basic ${Buffer.from(options.auth).toString('base64')}` };
  // The library's agent knows the proxy and the certificates, but closes each connection.
  const agent = Object.assign(options.agent as Agent, { keepAlive: true });
  return { server, agent, headers: { ...(options.headers as Connection['headers']), ...basic } };
}
