import { findPrograms } from '../../sandbox/programs/index.js';
import { build } from '../../scripts/bundles.js';

/** The tests run the built command and bundles, on programs that are installed once and not by each worker. */
export async function setup({ config }) {
  // Each project loads this file anew, and one build serves them all.
  globalThis.drainwardBuild ??= build();
  await Promise.all([globalThis.drainwardBuild, findPrograms({ env: { ...process.env, ...config.env } })]);
}
