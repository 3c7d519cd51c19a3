import { BadInput } from '../errors.js';
import { parseYaml } from '../input/document.js';
import { readText, sourceName } from '../input/file.js';
import { suggestion } from '../input/suggest.js';
import { quoted } from '../printable.js';
import { type ClusterEntry, configKeysOf, labelOf, parseClusters } from './clusters.js';
import { type Config, parseConfig } from './schema.js';

/** An empty file is refused. It is usually what a failed command has left, and the defaults would evict pods. */
export async function readDocument(path: string): Promise<unknown> {
  const value = await parseYaml(await readText(path), sourceName(path));
  if (value === null) throw new BadInput(`Cannot use ${sourceName(path)}: it is empty, or has only comments`);
  return value;
}

function isFileOfClusters(value: unknown): boolean {
  return typeof value === 'object' && value !== null && ('clusters' in value || 'defaults' in value);
}

export interface ClusterChoice {
  readonly cluster?: string;
  readonly context?: string;
}

/** One cluster's configuration, and its whole entry if that came from the file of clusters. */
export interface Settings {
  readonly config: Config;
  readonly entry?: ClusterEntry;
}

export function settingsOf(entry: ClusterEntry): Settings {
  return { entry, config: parseConfig(configKeysOf(entry)) };
}

/** From a file of configuration keys, or from the file of clusters. */
export async function loadSettings(path: string | undefined, choice: ClusterChoice = {}): Promise<Settings> {
  const value = path === undefined ? {} : await readDocument(path);
  const source = path === undefined ? 'the configuration' : sourceName(path);
  return isFileOfClusters(value)
    ? settingsOf(chooseCluster(parseClusters(value, source), source, choice))
    : { config: plainConfig(value, source, choice.cluster) };
}

/** A file of configuration keys counts as a list of one cluster, if that has a name. */
export async function loadClusters(path: string, cluster?: string): Promise<ClusterEntry[]> {
  const [value, source] = [await readDocument(path), sourceName(path)];
  if (isFileOfClusters(value)) return parseClusters(value, source);
  const { clusterName } = plainConfig(value, source, cluster);
  if (!clusterName) throw new BadInput(`${source} names no cluster. It needs clusters, or clusterName.`);
  return parseClusters({ clusters: [{ ...(value as object), clusterName }] }, source);
}

function plainConfig(value: unknown, source: string, clusterName: string | undefined): Config {
  const config = parseConfig(value, source);
  if (clusterName === undefined) return config;
  if (config.clusterName && config.clusterName !== clusterName)
    throw new BadInput(`--cluster says ${quoted(clusterName)}, but ${source} is for ${quoted(config.clusterName)}.`);
  return { ...config, clusterName: parseConfig({ clusterName }, '--cluster').clusterName };
}

export function chooseCluster(all: readonly ClusterEntry[], source: string, choice: ClusterChoice): ClusterEntry {
  const { cluster, context } = choice;
  const labels = (some: readonly ClusterEntry[]): string[] => some.map((entry) => labelOf(entry, all));
  const named = all.filter(
    (entry) => cluster === undefined || [entry.clusterName, labelOf(entry, all)].includes(cluster),
  );
  const ofContext = (entry: ClusterEntry): boolean => context !== undefined && entry.context === context;
  const fitting = named.some(ofContext) ? named.filter(ofContext) : named;
  const [chosen, other] = fitting;
  if (other) throw new BadInput(`${source} lists ${labels(fitting).join(', ')}. Pick one with --cluster.`);
  if (!chosen)
    throw new BadInput(`${source} has no cluster ${quoted(cluster)}.${suggestion(cluster ?? '', labels(all))}`);
  const owners = ofContext(chosen) ? [] : all.filter(ofContext);
  if (owners.length === 0) return chosen;
  throw new BadInput(
    `In ${source}, the context ${quoted(context)} is that of ${labels(owners).join(', ')}, and not of ${labelOf(chosen, all)}.`,
  );
}
