import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { KUBERNETES_VERSIONS } from '../sandbox/programs/versions.js';
import { ROOT } from './bundles.js';

// Runs the tests on each release of Kubernetes in turn. Any arguments go to Vitest.
const failed = KUBERNETES_VERSIONS.filter((version) => {
  console.log(`\nKubernetes ${version}`);
  const { status } = spawnSync(join(ROOT, 'node_modules/.bin/vitest'), ['run', ...process.argv.slice(2)], {
    cwd: ROOT,
    stdio: 'inherit',
    env: { ...process.env, DRAINWARD_KUBERNETES: version },
  });
  return status !== 0;
});
console.log(failed.length > 0 ? `Tests failed on ${failed.join(' and ')}.` : 'The tests passed on every release.');
process.exitCode = failed.length > 0 ? 1 : 0;
