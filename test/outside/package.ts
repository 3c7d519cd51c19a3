import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { ROOT } from '../../scripts/bundles.js';

/** `npm run` leaves settings in the environment that a user's shell would not have. */
const OWN_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(npm_(?!config_registry)|AWS_)/.test(name)),
);

export async function shell(line, cwd, env = {}) {
  console.log(`  $ ${line}`);
  const options = { cwd, env: { ...OWN_ENV, ...env }, maxBuffer: 2 ** 26 };
  return (await promisify(execFile)('/bin/sh', ['-ec', line], options)).stdout;
}

/** The line of the manual that begins so, which is then known to work as it stands. */
export function lineOf(page, start) {
  const line = readFileSync(join(ROOT, page), 'utf8')
    .split('\n')
    .find((each) => each.startsWith(start));
  assert(line, `${page} has no line that begins with ${start}`);
  return line;
}

let installing = null;

/** A folder with the package and the CDK, made as the manual says. */
export function projectIn({ folder }) {
  installing ??= (async () => {
    await shell(`npm pack --silent --pack-destination '${folder}'`, ROOT);
    const project = join(folder, 'protection');
    await shell(lineOf('docs/deploying.md', 'mkdir protection'), folder);
    for (const start of ['npm install ../drainward', "echo '{"])
      await shell(lineOf('docs/deploying.md', start), project);
    return project;
  })();
  return installing;
}

/** This installs what has been committed. */
export async function installFromGit(workspace) {
  const prefix = workspace.path('global');
  mkdirSync(prefix);
  const line = lineOf('README.md', 'npm install --global').replace('GIT_URL', `git+file://${ROOT}`);
  await shell(line, prefix, { npm_config_prefix: prefix });
  assert.match(await shell('bin/drainward --help', prefix), /Takes Kubernetes and OpenShift nodes/);

  workspace.write('one.yaml', 'clusterName: prod');
  const exporting = 'bin/drainward export --config ../one.yaml --out exported';
  const refusal = await shell(exporting, prefix).catch((error) => error.stderr);
  await shell(`${/npm install .*?(?=, with)/.exec(refusal)} --global`, prefix, { npm_config_prefix: prefix });
  assert.match(await shell(exporting, prefix), /Wrote 7 files/);
}
