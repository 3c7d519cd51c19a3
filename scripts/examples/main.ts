import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { GUIDES } from '../../demo/guides/index.js';
import { build, ROOT } from '../bundles.js';
import { comparable } from './compare.js';
import { playGuides } from './run.js';

const { values, positionals: asked } = parseArgs({ options: { package: { type: 'string' } }, allowPositionals: true });
const names = GUIDES.map(({ name }) => name);
const unknown = asked.filter((name) => !names.includes(name));
if (unknown.length > 0) {
  console.error(`There is no guide called ${unknown.join(', ')}. The guides are ${names.join(', ')}.`);
  process.exit(2);
}

if (!values.package) await build();
const root = resolve(values.package ?? ROOT);
for (const { page, written, fresh } of await playGuides(
  root,
  ({ name }) => asked.length === 0 || asked.includes(name),
)) {
  const [before, after] = comparable(written, fresh);
  if (before === after) {
    console.log(`${page} is up to date.`);
  } else if (values.package) {
    console.log(`${page} differs from what the package prints:\n${fresh}`);
    process.exitCode = 1;
  } else {
    writeFileSync(join(root, page), fresh);
    console.log(`${page} has new output.`);
  }
}
