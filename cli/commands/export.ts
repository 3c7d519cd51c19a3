import { join, sep } from 'node:path';
import * as z from 'zod';
import packageJson from '../../package.json' with { type: 'json' };
import { type ClusterEntry, labelOf, mayBeLabelOf, type StandaloneStack } from '../../shared/config/clusters.js';
import { chooseCluster, loadClusters } from '../../shared/config/load.js';
import { BadInput, messageOf } from '../../shared/errors.js';
import { type Assumed, exporter, PLATFORMS } from '../../shared/export/files.js';
import { exportedIn, writesFor, writeWhole } from '../../shared/export/folder.js';
import { validate } from '../../shared/input/validate.js';
import { type Report, reportOf } from '../../shared/model/report.js';
import { counted, shellWord } from '../../shared/printable.js';
import { allInOrder } from '../../shared/wait.js';
import type { Call, Options } from '../program.js';

const OLDEST_MINOR = 24;
const FIRST_WITH_POLICIES = 30;

const flagsSchema = z.object({
  '--out': z.string().min(1, 'must name a folder'),
  '--config': z.string(),
  '--platform': z.string().toLowerCase().pipe(z.enum(PLATFORMS)).optional(),
  '--kubernetes-version': z
    .string()
    .regex(/^v?1\.\d+(\.\d+\S*)?$/, 'must be a release of Kubernetes such as 1.29')
    .transform((version) => Number(version.split('.')[1]))
    .refine((minor) => minor >= OLDEST_MINOR, `must be 1.${OLDEST_MINOR} or later`)
    .optional(),
});

function flagsOf({ out, config, platform, kubernetesVersion }: Options): Assumed & { out: string; config: string } {
  const given = { '--out': out, '--config': config, '--platform': platform, '--kubernetes-version': kubernetesVersion };
  const flags = validate(flagsSchema, given, "export's options");
  const hasPolicies = (flags['--kubernetes-version'] ?? FIRST_WITH_POLICIES) >= FIRST_WITH_POLICIES;
  return { out: flags['--out'], config: flags['--config'], platform: flags['--platform'], hasPolicies };
}

/** The construct is a bundle of its own, because it needs the CDK, and no other command does. */
async function synthesize(clusters: readonly ClusterEntry[]): Promise<StandaloneStack[]> {
  try {
    const bundle: { standaloneStacks(all: typeof clusters): StandaloneStack[] } = await import(
      new URL('../cdk/standalone.mjs', import.meta.url).href
    );
    return bundle.standaloneStacks(clusters);
  } catch (error) {
    // That bundle has its own copy of the class.
    if ((error as Error).name === 'BadInput') throw new BadInput(messageOf(error));
    if (!/Cannot find (package|module) '(aws-cdk-lib|constructs)'/.test(messageOf(error))) throw error;
    const peers = Object.entries(packageJson.peerDependencies).map(([name, range]) => shellWord(`${name}@${range}`));
    throw new BadInput(
      `export needs the CDK's library beside drainward. Run npm install ${peers.join(' ')}, with --global if drainward was installed with that.`,
    );
  }
}

/** Writes all that each cluster needs, with no cluster and no AWS. */
export async function exportClusters({ options }: Call): Promise<Report> {
  const { out, config, ...assumed } = flagsOf(options);
  const all = await loadClusters(config, options.cluster);
  const chosen = options.cluster === undefined ? all : [chooseCluster(all, config, options)];
  const present = await exportedIn(out);
  const unlisted = present.filter((name) => !all.some((entry) => labelOf(entry, all) === name));
  for (const entry of chosen.filter((each) => !present.includes(labelOf(each, all)))) {
    // Terraform and GitOps would go on reading the old folder, and see no more changes.
    const earlier = unlisted.filter((name) => mayBeLabelOf(entry, name));
    if (earlier.length > 0)
      throw new BadInput(
        `This cluster now belongs in ${join(out, labelOf(entry, all))}. If its folder was ${earlier.join(' or ')}, rename that, and change what refers to it. Otherwise move that away. Nothing was written.`,
      );
  }
  const stacks = await synthesize(all);
  const filesOf = exporter(assumed);
  const planned = chosen.map((entry) =>
    writesFor(join(out, labelOf(entry, all)), filesOf(entry, stacks[all.indexOf(entry)] as StandaloneStack)),
  );
  const writes = (await allInOrder(planned)).flat();
  for (const write of writes) await writeWhole(write);
  const changed = chosen
    .map((entry) => join(out, labelOf(entry, all)))
    .filter((folder) => writes.some(({ path }) => path.startsWith(folder + sep)));
  return reportOf({
    changes: writes.map(({ path }) => `wrote ${path}`),
    notes: [
      writes.length > 0 ? `Wrote ${counted(writes.length, 'file')} in ${changed.join(', ')}.` : 'Nothing has changed.',
      ...unlisted.map(
        (name) => `${join(out, name)} is no longer in the configuration. Delete it once you have destroyed its stack.`,
      ),
      'See docs/deploying.md#without-the-cdks-bootstrap',
    ],
  });
}
