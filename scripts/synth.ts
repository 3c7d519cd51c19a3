import { readdir, readFile, rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { build, ROOT } from './bundles.js';

// Runs the app as the CDK's CLI would, but without the CLI, which always tries to reach AWS.
const { context } = JSON.parse(await readFile(join(ROOT, 'cdk.json'), 'utf8'));
const [file = context.config] = process.argv.slice(2);
const outdir = join(ROOT, 'cdk.out');
process.env.CDK_OUTDIR = outdir;
process.env.CDK_CONTEXT_JSON = JSON.stringify({ ...context, config: resolve(ROOT, file) });

await Promise.all([build(['functions']), rm(outdir, { recursive: true, force: true })]);
await import('../infra/app.js');
for (const name of await readdir(outdir)) if (name.endsWith('.template.json')) console.log(`cdk.out/${name}`);
