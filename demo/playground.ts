import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { spotWarningEvent } from '../sandbox/aws/events.js';
import { shellWord } from '../shared/printable.js';
import { stageShop } from './shop.js';
import { DIST, heading, openSandbox, say } from './stage.js';

const sandbox = await openSandbox({ openshift: true });
const { workspace } = sandbox.plane;
const node = await stageShop(sandbox);
const doomed = await sandbox.nodes.add();
await sandbox.openshift.describe();
await sandbox.add.pod({ name: 'wedged', on: doomed.name, wedged: true, grace: 1 });
await sandbox.openshift.deleteMachine(await sandbox.openshift.addMachine({ node: doomed }));
sandbox.openshift.machineController.start();

const bin = workspace.path('bin');
mkdirSync(bin);
symlinkSync(sandbox.programs.kubectl, join(bin, 'kubectl'));
symlinkSync(join(DIST, 'cli/drainward.js'), join(bin, 'drainward'));
const { HOME: _, ...env } = sandbox.env();
const settings = [
  ...Object.entries(env).map(([name, value]) => `export ${name}=${shellWord(value)}`),
  `export PATH=${shellWord(bin)}:"$PATH"`,
];

heading('The sandbox is up. In another terminal, paste these settings');
for (const line of settings) say(line);
say(`# or: . ${workspace.write('settings.sh', `${settings.join('\n')}\n`)}`);
heading('Then try');
say('kubectl get pods -A -o wide');
for (const command of [
  `plan ${node.name}`,
  `drain ${node.name}`,
  `undo ${node.name}`,
  'status',
  `finish ${doomed.name}`,
])
  say(`drainward ${command}`);
say(`drainward handle ${workspace.write('spot.json', spotWarningEvent(node.instanceId))}`);
console.log('\nCtrl-C stops it, and removes everything.');
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'])
  process.once(signal, () => sandbox.stop().then(() => process.exit(0)));
