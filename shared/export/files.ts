import { zipSync } from 'fflate';
import { type ClusterEntry, configKeysOf, type StandaloneStack } from '../config/clusters.js';
import { parseConfig } from '../config/schema.js';
import { withAffinity } from '../openshift/mco-affinity.js';
import { affinityManifest, manifests } from '../setup/manifests.js';
import { powersOf } from '../setup/permissions.js';
import { manifestsAsYaml } from '../setup/yaml.js';
import { terraformModule } from './terraform.js';

export const PLATFORMS = ['openshift', 'eks', 'kubernetes'] as const;

/** What `install` would find out by asking the cluster. */
export interface Assumed {
  readonly platform?: (typeof PLATFORMS)[number];
  readonly hasPolicies: boolean;
}

/** A zip keeps a local time with no zone, so this gives the same bytes everywhere. */
const ZIP_ENTRY = { mtime: new Date(2000, 0, 1), os: 3, attrs: 0o100644 * 2 ** 16 };

/** Gives a function that lists one cluster's files by their paths. The clusters share the work of zipping. */
export function exporter(assumed: Assumed): (entry: ClusterEntry, stack: StandaloneStack) => Map<string, Buffer> {
  const zips = new Map<string, Buffer>();
  return (entry, stack) => {
    for (const { name, bundle } of stack.functions)
      if (!zips.has(name)) zips.set(name, Buffer.from(zipSync({ 'index.mjs': [bundle, ZIP_ENTRY] })));
    return new Map([
      ['aws/template.json', Buffer.from(`${JSON.stringify(stack.template, null, 1)}\n`)],
      ['aws/main.tf', Buffer.from(terraformModule(stack, entry))],
      ...[...zips].map(([name, zip]) => [`aws/${name}.zip`, zip] as const),
      ['kubernetes/drainward.yaml', Buffer.from(manifestsAsYaml(manifestsOf(entry, assumed)))],
    ]);
  };
}

function manifestsOf(
  entry: ClusterEntry,
  { hasPolicies, platform = entry.eks ? 'eks' : 'openshift' }: Assumed,
): object[] {
  const config = parseConfig(configKeysOf(entry));
  const parts = manifests({ hasPolicies, withToken: !entry.eks, powers: powersOf(config, []) });
  const hasMco = platform === 'openshift' && config.mode !== 'report';
  return [...parts.map(({ manifest }) => manifest), ...(hasMco ? [affinityManifest(withAffinity([]))] : [])];
}
