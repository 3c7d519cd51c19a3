import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { App, CfnParameter, CliCredentialsStackSynthesizer, type aws_lambda as lambda } from 'aws-cdk-lib';
import type { ClusterEntry, StandaloneStack } from '../shared/config/clusters.js';
import type { Drainward } from './drainward.js';
import { bundleOf } from './functions.js';
import { addStacks } from './stacks.js';

const BUCKET = 'CodeBucket';

/** The stacks that `cdk deploy` would make, with the same names and ids, but with their code in a bucket of the user's. */
export function standaloneStacks(clusters: readonly ClusterEntry[]): StandaloneStack[] {
  // The CDK's own validation takes six seconds to load.
  process.env.CDK_VALIDATION ??= 'false';
  const outdir = mkdtempSync(join(tmpdir(), 'drainward-export-'));
  try {
    const app = new App({ outdir, analyticsReporting: false, treeMetadata: false, stackTraces: false });
    const stacks = addStacks(
      app,
      clusters,
      // Each stack has its own copy of the code, so that removing one takes nothing from another.
      (id) => new CliCredentialsStackSynthesizer({ fileAssetsBucketName: `\${${BUCKET}}`, bucketPrefix: `${id}/` }),
    );
    for (const stack of stacks)
      new CfnParameter(stack, BUCKET, { description: "The bucket with the functions' zips, in the stack's region" });
    const assembly = app.synth();
    return stacks.map((stack) => {
      const construct = stack.node.findChild('Drainward') as Drainward;
      const functions = (['intake', 'step', 'sweep'] as const).map((name) => {
        const code = stack.resolve((construct[name].node.defaultChild as lambda.CfnFunction).code) as { s3Key: string };
        return { name, key: code.s3Key, bundle: readFileSync(join(bundleOf(name), 'index.mjs')) };
      });
      return { name: stack.stackName, template: assembly.getStackArtifact(stack.artifactId).template, functions };
    });
  } finally {
    rmSync(outdir, { recursive: true, force: true });
  }
}
