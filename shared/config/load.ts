import { BadInput } from '../errors.js';
import { parseYaml } from '../input/document.js';
import { readText, sourceName } from '../input/file.js';
import { suggestion } from '../input/suggest.js';
import { quoted } from '../printable.js';
import { type ClusterEntry, configKeysOf, parseClusters } from './clusters.js';
import { type Config, parseConfig } from './schema.js';

/** An empty file is refused. It is usually what a failed command has left, and the defaults would evict pods. */
export async function readDocument(path: string): Promise<unknown> {
  const value = await parseYaml(await readText(path), sourceName(path));
  if (value === null) throw new BadInput(`Cannot use ${sourceName(path)}: it is empty, or has only comments`);
  return value;
}

function isFileOfClusters(value: unknown): boolean {
  return typeof value === 'object' && value !== null && 'clusters' in value;
}

/** Returns undefined unless the file is the deployment's file of clusters. */
export async function loadClusterEntry(
  path: string | undefined,
  clusterName: string | undefined,
): Promise<ClusterEntry | undefined> {
  if (path === undefined || path === '-') return undefined;
  const value = await readDocument(path);
  return isFileOfClusters(value) ? chooseCluster(value, path, clusterName) : undefined;
}

/** From a file of configuration keys, or from the deployment's file of clusters. */
export async function loadConfig(path: string | undefined, clusterName: string | undefined): Promise<Config> {
  const value = path === undefined ? {} : await readDocument(path);
  const source = path === undefined ? 'the configuration' : sourceName(path);
  if (!isFileOfClusters(value)) {
    const config = parseConfig(value, source);
    if (clusterName === undefined) return config;
    if (config.clusterName && config.clusterName !== clusterName) {
      throw new BadInput(`--cluster says ${quoted(clusterName)}, but ${source} is for ${quoted(config.clusterName)}.`);
    }
    return { ...config, clusterName: parseConfig({ clusterName }, '--cluster').clusterName };
  }
  return parseConfig(configKeysOf(chooseCluster(value, source, clusterName)), source);
}

function chooseCluster(value: unknown, source: string, clusterName: string | undefined): ClusterEntry {
  const clusters = parseClusters(value, source);
  const known = clusters.map((cluster) => cluster.clusterName);
  const [chosen, other] = clusters.filter(
    (cluster) => clusterName === undefined || cluster.clusterName === clusterName,
  );
  if (other) throw new BadInput(`${source} lists ${known.join(', ')}. Pick one with --cluster.`);
  if (!chosen)
    throw new BadInput(`${source} has no cluster ${quoted(clusterName)}.${suggestion(clusterName ?? '', known)}`);
  return chosen;
}
