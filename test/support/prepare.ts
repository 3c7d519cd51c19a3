import { findPrograms } from '../../sandbox/programs/index.js';
import { build } from '../../scripts/bundles.js';

/** The tests run the built command and bundles, on programs that are installed once and not by each worker. */
export async function setup() {
  await Promise.all([build(), findPrograms()]);
}
