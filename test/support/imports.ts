import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The files and packages that are loaded with a file, itself included. Files are paths from the root. */
export function loadedWith(entry) {
  const loaded = new Set([entry]);
  for (const file of loaded) {
    if (!file.endsWith('.ts')) continue;
    const text = readFileSync(join(ROOT, file), 'utf8');
    for (const [, to] of text.matchAll(/^(?:import|export) (?!type )[^;]*?from '([^']+)'/gm))
      loaded.add(to.startsWith('.') ? join(dirname(file), to).replace(/\.js$/, '.ts') : to);
  }
  return loaded;
}

/** A test gets a control plane, the built command and the built functions through these. */
const HEAVY = ['sandbox/control-plane/index.ts', 'test/support/cli.ts', 'test/support/synth.ts'];

/** The test files that need neither a control plane nor a build. */
export const pureTests = () =>
  readdirSync(join(ROOT, 'test'), { recursive: true })
    .filter((name) => name.endsWith('.test.ts'))
    .map((name) => join('test', name))
    .filter((file) => ![...loadedWith(file)].some((each) => HEAVY.includes(each)));
