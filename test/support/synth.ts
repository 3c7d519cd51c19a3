import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { App } from 'aws-cdk-lib';
import { afterAll } from 'vitest';
import { findInstaller } from '../../sandbox/programs/conda.js';

/** Gives a maker of CDK apps whose output is removed after the file's tests. */
export function useApps() {
  const folder = mkdtempSync(join(tmpdir(), 'drainward-synth-'));
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  return () => new App({ outdir: mkdtempSync(join(folder, 'app-')) });
}

/** Node 24 and cfn-lint come only from conda-forge. A laptop may do without them; CI may not. */
export const LACKS_CONDA = !process.env.CI && findInstaller(process.env) === undefined;
