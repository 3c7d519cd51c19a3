import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'yaml';
import { isAtLeast } from '../programs/versions.js';
import { waitFor } from '../wait.js';
import type { Api, Manifest } from './client.js';
import { collectionPath, pluralOf, RESOURCES, type Resource } from './resources.js';

interface Crd extends Manifest {
  readonly spec: { readonly versions: readonly { readonly name: string }[]; readonly [field: string]: unknown };
}

/** A CRD that accepts any content. Objects are validated only when upstream's CRDs are installed instead. */
function minimalCrd(resource: Resource): Crd {
  const [apiVersion, kind, scope] = RESOURCES[resource];
  const [group, name = ''] = apiVersion.split('/');
  const plural = pluralOf(resource);
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const version = { name, subresources: { status: {} }, schema };
  return {
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope, names: { kind, plural }, versions: [version] },
  };
}

/** Upstream's newest CRDs have CEL rules with functions that the old releases lack. The rest of each schema still applies. */
function withoutNewRules(key: unknown, value: unknown): unknown {
  return key === 'x-kubernetes-validations' && !isAtLeast(34) ? undefined : value;
}

/** Parsing upstream's CRDs takes half a second, and one process starts many sandboxes. */
const parsed = new Map<string, Crd[]>();

async function crdsIn(folder: string): Promise<Crd[]> {
  const known = parsed.get(folder);
  if (known) return known;
  const files = (await readdir(folder)).filter((file) => /\.ya?ml$/.test(file));
  if (files.length === 0) throw new Error(`${folder}, from DRAINWARD_CRD_DIR, holds no YAML file`);
  const texts = await Promise.all(files.map((file) => readFile(join(folder, file), 'utf8')));
  const crds: Crd[] = texts.map((text) => parse(text, withoutNewRules));
  parsed.set(folder, crds);
  return crds;
}

/**
 * Installs each kind, from upstream's CRD if `folder` has it. Only one version is served, because the sandbox has no
 * conversion webhook.
 */
export async function installCrds(api: Api, kinds: readonly Resource[], folder: string | undefined): Promise<void> {
  const given = folder ? await crdsIn(folder) : [];
  const install = async (kind: Resource): Promise<void> => {
    const own = minimalCrd(kind);
    const crd = given.find(({ metadata }) => metadata.name === own.metadata.name) ?? own;
    const versions = crd.spec.versions
      .filter(({ name }) => name === own.spec.versions[0]?.name)
      .map((version) => ({ ...version, served: true, storage: true }));
    await api.create('customresourcedefinitions', { ...crd, spec: { ...crd.spec, versions } });
    await waitFor(async () => (await api.send('GET', collectionPath(kind))).status === 200, { what: kind });
  };
  await Promise.all(kinds.map(install));
}
