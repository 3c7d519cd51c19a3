import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import type { z } from 'zod';
import { BadInput, messageOf } from '../../errors.js';
import { readText } from '../../input/file.js';
import { suggestion } from '../../input/suggest.js';
import { validate } from '../../input/validate.js';
import { quoted } from '../../printable.js';
import type { KubeCluster, KubeUser } from './schema.js';
import { clusterSchema, contextSchema, fileSchema, userSchema } from './schema.js';

const POD_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

export interface KubeconfigChoice {
  readonly kubeconfig?: string;
  readonly context?: string;
  /** What kubectl's other flags say. */
  readonly overrides?: {
    readonly clusterName?: string;
    readonly userName?: string;
    readonly cluster: Partial<KubeCluster>;
    readonly user: Partial<KubeUser>;
  };
}

/** The chosen cluster and user, with every path made absolute. */
export interface Kubeconfig {
  readonly cluster: KubeCluster & { readonly server: string };
  readonly user: KubeUser;
  /** The file that the user's entry is in. */
  readonly userFile?: string;
}

type File = z.output<typeof fileSchema> & { readonly path: string };

/** Finds the files as kubectl does: the flag, then KUBECONFIG, then the home folder. The first to name a thing wins. */
export async function loadKubeconfig({ kubeconfig, context, overrides }: KubeconfigChoice): Promise<Kubeconfig> {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const candidates = listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')];
  const files = await Promise.all((kubeconfig ? [kubeconfig] : candidates.filter(existsSync)).map(loadFile));
  const name = context || files.map((file) => file['current-context']).find(Boolean);
  const chosen = name === undefined ? undefined : required(files, 'contexts', name);
  const names = validate(contextSchema, chosen?.body ?? {}, `the context ${quoted(name)}`);
  const pick = (kind: 'clusters' | 'users', asked?: string, usual?: string): Entry | undefined =>
    asked ? required(files, kind, asked) : entryOf(files, kind, usual);
  const cluster = { ...readCluster(pick('clusters', overrides?.clusterName, names.cluster)), ...overrides?.cluster };
  const userEntry = pick('users', overrides?.userName, names.user);
  const user = { ...readUser(userEntry), ...overrides?.user };
  if (cluster.server)
    return { cluster: { ...cluster, server: serverUrl(cluster.server) }, user, userFile: userEntry?.file };

  // A context that was chosen and is broken must not quietly become the cluster that this pod runs in.
  if (name) throw new BadInput(`The context ${quoted(name)} names no cluster with a server.`);
  const own = ownCluster(cluster, user);
  if (own) return own;
  throw new BadInput(
    files.length > 0
      ? 'The kubeconfig has no current context. Give --context.'
      : `There is no kubeconfig at ${candidates.join(' or ')}. Give --kubeconfig${overrides ? '' : ', or use --remote'}.`,
  );
}

/** `--all-clusters` reads the same file for each cluster, and parsing it costs more than asking one. */
const parsed = new Map<string, { text: string; file: Promise<File> }>();

async function loadFile(path: string): Promise<File> {
  const text = await readText(path);
  const known = parsed.get(path);
  const file = known?.text === text ? known.file : parseFile(path, text);
  parsed.set(path, { text, file });
  return file;
}

async function parseFile(path: string, text: string): Promise<File> {
  // The package is CommonJS, so in a bundle its chunk has only a default export.
  const { parseAllDocuments } = (await import('yaml')).default;
  let value: unknown;
  try {
    // kubectl reads YAML 1.1 without its dates. It takes the first document, and the last value of a repeated key.
    const [document] = parseAllDocuments(text.replace(/\r\n?/g, '\n'), {
      version: '1.1',
      uniqueKeys: false,
      logLevel: 'error',
      customTags: (tags) => tags.filter((tag) => typeof tag === 'string' || !tag.tag.endsWith(':timestamp')),
    });
    if (document?.errors[0]) throw document.errors[0];
    value = document?.toJS();
  } catch (error) {
    // The parser's later lines quote the file, which holds credentials.
    throw new BadInput(`Cannot use the kubeconfig ${path}: ${messageOf(error).split('\n')[0]}`);
  }
  if (typeof (value ?? {}) !== 'object') throw new BadInput(`Cannot use the kubeconfig ${path}: it has no keys`);
  return { ...validate(fileSchema, value ?? {}, `the kubeconfig ${path}`), path };
}

interface Entry {
  readonly body: unknown;
  readonly source: string;
  /** Its relative paths start in this file's folder. */
  readonly file: string;
}

const SINGULAR = { contexts: 'context', clusters: 'cluster', users: 'user' } as const;

function entryOf(files: readonly File[], kind: keyof typeof SINGULAR, name: string | undefined): Entry | undefined {
  for (const file of files) {
    const entry = file[kind].find((each) => each && each.name === name);
    if (!entry) continue;
    const source = `the ${SINGULAR[kind]} ${quoted(name)} in ${file.path}`;
    return { body: entry[SINGULAR[kind]], source, file: resolve(file.path) };
  }
  return undefined;
}

function required(files: readonly File[], kind: keyof typeof SINGULAR, name: string): Entry {
  const entry = entryOf(files, kind, name);
  if (entry) return entry;
  const names = files.flatMap((file) => file[kind]).flatMap((each) => each?.name ?? []);
  throw new BadInput(`The kubeconfig has no ${SINGULAR[kind]} ${quoted(name)}.${suggestion(name, names)}`);
}

function pathFrom(entry: Entry | undefined, path: string | undefined): string | undefined {
  return path && resolve(dirname(entry?.file ?? ''), path);
}

function readCluster(entry: Entry | undefined): KubeCluster {
  const cluster = validate(clusterSchema, entry?.body ?? {}, entry?.source ?? '');
  return { ...cluster, 'certificate-authority': pathFrom(entry, cluster['certificate-authority']) };
}

function readUser(entry: Entry | undefined): KubeUser {
  const user = validate(userSchema, entry?.body ?? {}, entry?.source ?? '');
  const { exec } = user;
  return {
    ...user,
    tokenFile: pathFrom(entry, user.tokenFile ?? (user.token ? undefined : user['token-file'])),
    'client-certificate': pathFrom(entry, user['client-certificate']),
    'client-key': pathFrom(entry, user['client-key']),
    // A command without a slash is looked for on PATH.
    exec: exec?.command.includes('/') ? { ...exec, command: resolve(dirname(entry?.file ?? ''), exec.command) } : exec,
  };
}

function serverUrl(server: string): string {
  const url = server.includes('://') ? server : `http://${server}`;
  if (!URL.canParse(url) || !/^https?:/.test(url)) throw new BadInput(`The server ${quoted(server)} is not a URL.`);
  return url;
}

/** The cluster that this process runs in, if it runs in a pod. */
function ownCluster(cluster: KubeCluster, user: KubeUser): Kubeconfig | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  const tokenFile = `${POD_ACCOUNT}/token`;
  if (!host || !port || !existsSync(tokenFile)) return undefined;
  const server = `https://${host.includes(':') ? `[${host}]` : host}:${port}`;
  return {
    cluster: {
      ...cluster,
      server,
      'certificate-authority': cluster['certificate-authority'] ?? `${POD_ACCOUNT}/ca.crt`,
    },
    user: user.token ? user : { ...user, tokenFile },
  };
}

/** A certificate or a key, which an entry gives either inline or as a file. */
export async function readPem(data: string | undefined, file: string | undefined): Promise<string | undefined> {
  if (data) return Buffer.from(data, 'base64').toString();
  return file && readText(file);
}
