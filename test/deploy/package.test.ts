import { execFile } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect, it } from 'vitest';
import { ROOT } from '../../scripts/bundles.js';
import { brokenLinks, pagesIn } from '../support/manual.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ installed: false });
const folder = mkdtempSync(join(tmpdir(), 'drainward-package-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

const run = (program, args, cwd, env = {}) =>
  promisify(execFile)(program, args, { cwd, env: { ...process.env, ...env } });

const APP = `
import { App, Stack } from 'aws-cdk-lib';
import { Drainward } from 'drainward/cdk';

const app = new App({ outdir: 'out' });
new Drainward(new Stack(app, 'Protection'), 'Drainward', { clusterName: 'prod', maxDrainTime: '30m' });
app.synth();
`;

it('installs from its tarball with no other package, carries its manual, drains a node, and gives a CDK app and a typed construct', async () => {
  // npm runs `prepare` even so, which would rebuild `dist` under the other tests. So it packs a copy without it.
  const source = join(folder, 'source');
  const { scripts: _, ...manifest } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  for (const name of [...manifest.files, 'README.md', 'LICENSE'])
    cpSync(join(ROOT, name), join(source, name), { recursive: true });
  writeFileSync(join(source, 'package.json'), JSON.stringify(manifest));
  const tarball = (await run('npm', ['pack', '--silent'], source)).stdout.trim();

  const project = join(folder, 'project');
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{}');
  await run('npm', ['install', '--offline', '--no-audit', join(source, tarball)], project);
  expect(readdirSync(join(project, 'node_modules')).filter((name) => !name.startsWith('.'))).toEqual(['drainward']);

  const [node, second] = await world.nodes.addMany(3);
  await world.add.pod({ name: 'app', on: node.name });
  expect(await world.cli(['drain', node.name], { bin: join(project, 'node_modules/.bin/drainward') })).toExitWith(0);
  expect(await world.podsOn(node)).toEqual([]);

  const bins = join(project, 'node_modules/.bin');
  const installed = (...args) => world.cli(args, { bin: join(bins, 'drainward') });
  expect(await installed('check', second.name)).toExitWith(0);
  expect(await installed('undo', node.name)).toExitWith(0);
  expect(await installed('roll', node.name, '--exec', 'true')).toExitWith(0);
  expect(await world.isCordoned(node)).toBe(false);
  expect((await installed('completion', 'bash')).stdout).toContain('complete -F');
  const [, home] = /The manual starts at (.*)README.md/.exec((await installed('drain', '--help')).stdout);
  expect(home).toBe(`${realpathSync(project)}/node_modules/drainward/`);
  expect([pagesIn(home).sort(), brokenLinks(home)]).toEqual([pagesIn().sort(), []]);
  const env = { PATH: `${bins}:${process.env.PATH}` };
  const plugin = await world.sandbox.kubectl(['safe-drain', second.name], { as: 'drainward', env });
  expect(plugin.stdout).toContain(`node/${second.name} drained`);

  const exporting = ['export', '--cluster', 'prod', '--out', join(project, 'exported')];
  const refusal = await installed(...exporting);
  expect([refusal.status, refusal.stderr]).toEqual([2, expect.stringMatching(/npm install '?aws-cdk-lib@/)]);
  for (const name of ['aws-cdk-lib', 'constructs', '@types'])
    symlinkSync(join(ROOT, 'node_modules', name), join(project, 'node_modules', name));
  writeFileSync(join(project, 'app.mjs'), APP);
  await run(process.execPath, ['app.mjs'], project);
  expect(existsSync(join(project, 'out/Protection.template.json'))).toBe(true);

  writeFileSync(join(project, 'clusters.yaml'), 'clusters: [{clusterName: batch, eks: {}}]');
  const synth = { CDK_OUTDIR: 'cdk.out', CDK_VALIDATION: 'false' };
  await run(process.execPath, ['node_modules/drainward/dist/cdk/app.mjs'], project, synth);
  expect(existsSync(join(project, 'cdk.out/drainward-batch-stack.template.json'))).toBe(true);

  expect((await run(join(bins, 'drainward'), [...exporting, '--config', world.file({})], project)).stdout).toContain(
    'Wrote 7 files',
  );

  writeFileSync(join(project, 'app.ts'), APP.replace("'30m'", '30'));
  const check = await run(
    join(ROOT, 'node_modules/.bin/tsc'),
    ['--noEmit', '--strict', '--skipLibCheck', '--module', 'nodenext', 'app.ts'],
    project,
  ).catch((error) => error);
  expect(check.stdout).toMatch(/^app.ts\(6,\d+\): error TS2322: Type 'number' is not assignable to type 'string'.\n$/);
}, 240_000);
