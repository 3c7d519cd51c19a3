import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as esbuild from 'esbuild';
import { runContained } from '../../sandbox/real-node/containment.js';
import { build, ROOT } from '../../scripts/bundles.js';
import { SCENARIOS } from './scenarios.js';

const known = Object.keys(SCENARIOS);
const asked = [...new Set(process.argv.slice(2))];
if (!asked.every((name) => known.includes(name))) {
  console.error(`Usage: npm run test:kubelet -- [${known.join('] [')}]`);
  process.exit(2);
}

async function fill(folder) {
  await build(['cli'], join(folder, 'dist'));
  await copyFile(join(ROOT, 'package.json'), join(folder, 'package.json'));
  await esbuild.build({
    entryPoints: [join(ROOT, 'test/kubelet/compare.ts')],
    outfile: join(folder, 'compare.js'),
    bundle: true,
    platform: 'node',
    format: 'esm',
    banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
  });
}

try {
  process.exit(await runContained(fill, ['compare.js', ...(asked.length > 0 ? asked : known)]));
} catch (error) {
  console.error(`The real kubelet cannot run here. ${error.message}`);
  process.exit(1);
}
