import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'yaml';
import type { Api, Manifest } from '../api/client.js';
import { collectionPath, RESOURCES, type Resource } from '../api/resources.js';
import { waitFor } from '../wait.js';

const KINDS: readonly Resource[] = [
  'machines',
  'infrastructures',
  'clusteroperators',
  'clusterversions',
  'sriovoperatorconfigs',
  'sriovnetworknodestates',
];

/** Accepts any content. Upstream's schemas are the ones that judge it. */
function minimalCrd(plural: Resource): Manifest {
  const [apiVersion, kind, scope] = RESOURCES[plural];
  const [group, version] = apiVersion.split('/');
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope,
      names: { kind, plural },
      versions: [{ name: version, served: true, storage: true, subresources: { status: {} }, schema }],
    },
  };
}

async function crdsIn(folder: string): Promise<Manifest[]> {
  const files = (await readdir(folder)).filter((file) => /\.ya?ml$/.test(file));
  if (files.length === 0) throw new Error(`DRAINWARD_CRD_DIR (${folder}) holds no YAML file`);
  return Promise.all(files.map(async (file) => parse(await readFile(join(folder, file), 'utf8'))));
}

/** Applies the CRDs in `folder`, and the project's own for the kinds that it lacks. */
export async function installCrds(api: Api, folder: string | undefined): Promise<void> {
  const given = folder ? await crdsIn(folder) : [];
  const own = KINDS.map(minimalCrd).filter(({ metadata }) => !given.some((crd) => crd.metadata.name === metadata.name));
  await Promise.all([...given, ...own].map((crd) => api.create('customresourcedefinitions', crd)));
  for (const kind of KINDS)
    await waitFor(async () => (await api.send('GET', collectionPath(kind))).status === 200, { what: kind });
}
