import { execFile } from 'node:child_process';
import { chmod, copyFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import * as esbuild from 'esbuild';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));
export const TARGETS = ['cli', 'functions', 'cdk'] as const;
export type Target = (typeof TARGETS)[number];

const SELF_CONTAINED: esbuild.BuildOptions = {
  absWorkingDir: ROOT,
  bundle: true,
  // Names are left alone, so that stack traces stay readable. `keepNames` would do that too, but slows every closure.
  minifyWhitespace: true,
  minifySyntax: true,
  platform: 'node',
  target: 'node20.19',
  format: 'esm',
  // The SDK's ES modules can be tree-shaken, which halves a client's size and start-up time.
  mainFields: ['module', 'main'],
  // The CommonJS packages inside the bundle still require Node's own modules.
  banner: {
    js: "import{createRequire as _createRequire}from'node:module';const require=_createRequire(import.meta.url);",
  },
  logLevel: 'warning',
};

const BUILDERS: Record<Target, (outdir: string) => Promise<unknown>> = {
  async cli(outdir) {
    // Every `import()` becomes a chunk, which only the commands that need it load.
    const entryPoints = { drainward: 'cli/main.ts', 'kubectl-safe_drain': 'cli/safe-drain/main.ts' };
    await esbuild.build({ ...SELF_CONTAINED, entryPoints, splitting: true, outdir });
    for (const name of Object.keys(entryPoints)) await chmod(join(outdir, `${name}.js`), 0o755);
  },

  functions: (outdir) =>
    esbuild.build({
      ...SELF_CONTAINED,
      entryPoints: ['intake', 'step', 'sweep'].map((name) => ({ in: `functions/${name}.ts`, out: `${name}/index` })),
      outExtension: { '.js': '.mjs' },
      outdir,
    }),

  // Build the construct as CommonJS, because `cdk init` makes CommonJS apps, and an ES module can import it too.
  async cdk(outdir) {
    await esbuild.build({
      ...SELF_CONTAINED,
      entryPoints: ['infra/index.ts'],
      format: 'cjs',
      minifyWhitespace: false,
      minifySyntax: false,
      external: ['aws-cdk-lib', 'constructs'],
      banner: { js: "const _moduleUrl = require('node:url').pathToFileURL(__filename).href;" },
      define: { 'import.meta.url': '_moduleUrl' },
      outdir,
    });
    // The app makes a stack for each entry in a file of clusters, and `export` gets the same stacks from the other.
    await esbuild.build({
      ...SELF_CONTAINED,
      entryPoints: ['infra/app.ts', 'infra/standalone.ts'],
      external: ['aws-cdk-lib', 'constructs'],
      outExtension: { '.js': '.mjs' },
      outdir,
    });
    await writeFile(join(outdir, 'package.json'), '{ "type": "commonjs" }\n');
    const all = join(outdir, 'types');
    await promisify(execFile)(join(ROOT, 'node_modules/.bin/tsc'), ['-p', 'tsconfig.cdk.json', '--outDir', all], {
      cwd: ROOT,
    });
    for (const name of ['index', 'drainward', 'props'])
      await copyFile(join(all, `infra/${name}.d.ts`), join(outdir, `${name}.d.ts`));
    await rm(all, { recursive: true });
  },
};

/** Builds each target afresh into its folder under `dist`. */
export async function build(targets: readonly Target[] = TARGETS, dist: string = join(ROOT, 'dist')): Promise<void> {
  for (const target of targets) {
    const outdir = join(dist, target);
    await rm(outdir, { recursive: true, force: true });
    await BUILDERS[target](outdir);
  }
}
