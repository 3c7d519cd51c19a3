import { defineConfig } from 'vitest/config';

// Nothing in a test may reach a real account, the instance metadata service or the user's own cluster.
const env = {
  AWS_ACCESS_KEY_ID: 'test',
  AWS_SECRET_ACCESS_KEY: 'test',
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
  CDK_DISABLE_CLI_TELEMETRY: 'true',
  KUBECONFIG: '/nonexistent',
};
// The seed gives the same jitter in every run.
const shared = {
  env,
  execArgv: ['--random-seed=1'],
  testTimeout: 120_000,
  hookTimeout: 180_000,
  expect: { poll: { timeout: 30_000, interval: 50 } },
};

// With upstream's CRDs given, the incidents run once more on the project's own.
const ownCrds = {
  ...shared,
  name: 'own-crds',
  include: ['test/openshift/{incidents,machines}.test.ts'],
  env: { ...env, DRAINWARD_CRD_DIR: '' },
};

// A short set runs on the oldest release too, unless a release has been chosen for all the tests.
const oldest = {
  ...shared,
  name: 'oldest',
  include: ['test/causes/{releases,dead}.test.ts', 'test/drain/settle.test.ts'],
  env: { ...env, DRAINWARD_KUBERNETES: '1.24' },
};

export default defineConfig({
  test: {
    globalSetup: 'test/support/prepare.ts',
    // A scenario spends most of its time waiting, so more sandboxes than cores pay off.
    maxWorkers: 3,
    projects: [
      { test: { ...shared, name: 'all', include: ['test/**/*.test.ts'] } },
      ...(process.env.DRAINWARD_CRD_DIR ? [{ test: ownCrds }] : []),
      ...(process.env.DRAINWARD_KUBERNETES ? [] : [{ test: oldest }]),
    ],
  },
});
