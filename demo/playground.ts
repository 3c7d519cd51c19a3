import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { build, ROOT, TARGETS } from '../scripts/bundles.js';
import { messageOf } from '../shared/errors.js';
import { shellWord } from '../shared/printable.js';
import { FIRST_GUIDE, GUIDES } from './guides/index.js';
import { Terminal } from './guides/terminal.js';
import { heading, say, startSandbox } from './stage.js';

const [name = FIRST_GUIDE.name] = process.argv.slice(2);
const guide = GUIDES.find((each) => each.name === name);
if (!guide) {
  console.error(`There is no guide called ${JSON.stringify(name)}. Try: ${GUIDES.map((each) => each.name).join(', ')}`);
  process.exit(2);
}

const sandbox = await startSandbox({ openshift: true });
const { workspace } = sandbox.plane;
// The sandbox gets its own copy of the programs, because any other build in the clone would empty `dist` under it.
const dist = workspace.path('dist');
workspace.write('package.json', { type: 'module' });
symlinkSync(join(ROOT, 'node_modules'), workspace.path('node_modules'));
await build(TARGETS, dist);
const terminal = new Terminal(sandbox, dist);
const scene = await guide.stage(terminal);
const cues = new Map(Object.entries(scene.cues ?? {}));
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'])
  process.once(signal, async () => {
    await scene.stop?.();
    await sandbox.stop();
    process.exit(0);
  });

const { HOME: _home, USER: _user, ...env } = terminal.settings;
const settings = [
  ...Object.entries(env).map(([key, value]) => `export ${key}=${shellWord(value)}`),
  `export PATH=${shellWord(terminal.bin)}:"$PATH"`,
  `cd ${shellWord(terminal.folder)}`,
];
heading(`The sandbox is up. Run this in another terminal, and then follow ${guide.page} there`);
say(`. ${shellWord(workspace.write('settings.sh', `${settings.join('\n')}\n`))}`);
if (cues.size > 0) heading('Where the guide needs AWS to act, type one of these words in this terminal');
for (const [word, { does }] of cues) say(`${word.padEnd(10)}${does}`);
console.log('\nCtrl-C stops the sandbox, and removes everything.');

if (cues.size > 0) {
  for await (const line of createInterface({ input: process.stdin })) {
    const cue = cues.get(line.trim());
    say(cue ? ((await cue.run().catch(messageOf)) ?? 'Done.') : `Type one of: ${[...cues.keys()].join(', ')}`);
  }
}
