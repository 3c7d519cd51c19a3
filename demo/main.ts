import type { Sandbox } from '../sandbox/index.js';
import { openSandbox } from './stage.js';
import { autoscaler, singleNode, stuckMachine } from './stories/incidents.js';
import { lifecycle } from './stories/lifecycle.js';
import { machineHook } from './stories/machine-hook.js';
import { repair } from './stories/repair.js';
import { replace } from './stories/replace.js';
import { surge } from './stories/surge.js';

const STORIES = new Map<string, (sandbox: Sandbox) => Promise<void>>([
  ['lifecycle', lifecycle],
  ['autoscaler', autoscaler],
  ['stuck-machine', stuckMachine],
  ['machine-hook', machineHook],
  ['single-node', singleNode],
  ['surge', surge],
  ['replace', replace],
  ['repair', repair],
]);

const [name = 'lifecycle'] = process.argv.slice(2);
const story = STORIES.get(name);
if (!story) {
  console.error(`There is no demo called ${JSON.stringify(name)}. Try: ${[...STORIES.keys()].join(', ')}`);
  process.exit(2);
}

try {
  const sandbox = await openSandbox({ openshift: ![lifecycle, surge, replace, repair].includes(story) });
  await story(sandbox).finally(() => sandbox.stop());
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
