import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';
import type { Reporter } from 'vitest/node';
import { pureTests } from './test/support/imports.js';
import { LongestFirst } from './test/support/order.js';

// Nothing in a test may reach a real account, the instance metadata service or the user's own cluster.
const env = {
  AWS_ACCESS_KEY_ID: 'test',
  AWS_SECRET_ACCESS_KEY: 'test',
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
  CDK_DISABLE_CLI_TELEMETRY: 'true',
  KUBECONFIG: '/nonexistent',
};
const shared = {
  env,
  // A worker keeps its modules from one file to the next, and with them its control plane.
  isolate: false,
  setupFiles: 'test/support/each-file.ts',
  // The seed gives the same jitter in every run.
  execArgv: ['--random-seed=1'],
  testTimeout: 120_000,
  hookTimeout: 180_000,
  expect: { poll: { timeout: 30_000, interval: 50 } },
};

const pure = { ...shared, name: 'pure', include: pureTests() };

const ALONE = ['test/adoption/quota.test.ts'];

const sandbox = {
  ...shared,
  name: 'sandbox',
  include: ['test/**/*.test.ts'],
  exclude: [...pure.include, ...ALONE],
  globalSetup: 'test/support/prepare.ts',
};

const alone = { ...sandbox, name: 'alone', include: ALONE, exclude: [], sequence: { groupOrder: 1 } };

// With upstream's CRDs given, the incidents run once more on the project's own.
const ownCrds = {
  ...sandbox,
  name: 'own-crds',
  include: ['test/openshift/{incidents,machines}.test.ts'],
  env: { ...env, DRAINWARD_CRD_DIR: '' },
};

// A short set runs on the oldest release too, unless a release has been chosen for all the tests.
const oldest = {
  ...sandbox,
  name: 'oldest',
  include: ['test/causes/{releases,dead}.test.ts', 'test/drain/settle.test.ts'],
  env: { ...env, DRAINWARD_KUBERNETES: '1.24' },
};

/** Vitest gives the reasons only at the end, which is many minutes away. */
const failuresAtOnce: Reporter = {
  onTestCaseResult(test) {
    for (const { message, diff = '' } of test.result().errors ?? [])
      console.error(`${test.fullName}: ${message}\n${diff}`);
  },
};

export default defineConfig({
  test: {
    reporters: ['default', failuresAtOnce],
    sequence: { sequencer: LongestFirst },
    // A worker keeps about half a core busy, and takes about a gigabyte of memory with its control plane.
    maxWorkers: Math.min(2 * availableParallelism(), 8),
    projects: [
      { test: pure },
      { test: sandbox },
      { test: alone },
      ...(process.env.DRAINWARD_CRD_DIR ? [{ test: ownCrds }] : []),
      ...(process.env.DRAINWARD_KUBERNETES ? [] : [{ test: oldest }]),
    ],
  },
});
