import { parseArgs } from 'node:util';
import { Sandbox } from '../../sandbox/index.js';
import { chunks } from '../../shared/wait.js';
import { FLOW_SANDBOX } from '../support/flows.js';
import { runBatch } from './batch.js';
import { runCalendar } from './calendar.js';
import { runReplacements } from './replacements.js';
import { runRolls } from './rolls.js';

const { values } = parseArgs({
  options: {
    seed: { type: 'string', default: '1' },
    count: { type: 'string', default: '1000' },
    rolls: { type: 'boolean' },
    replacements: { type: 'boolean' },
    calendar: { type: 'boolean' },
  },
});
const what = ['rolls', 'replacements', 'calendar'].find((flag) => values[flag]) ?? 'remediations';
const [run, batch] = {
  rolls: [runRolls, 10],
  replacements: [runReplacements, 14],
  calendar: [runCalendar, 1],
  remediations: [runBatch, 40],
}[what];
const [first, count] = [Number(values.seed), Number(values.count)];
if (![first, count].every((number) => Number.isInteger(number) && number > 0)) {
  console.error('Usage: npm run soak -- [--rolls | --replacements | --calendar] [--seed FIRST] [--count N]');
  process.exit(2);
}

const sandbox = await Sandbox.start({ ...FLOW_SANDBOX, owners: true });
const faults = {};
let failed = 0;
try {
  for (const seeds of chunks(
    Array.from({ length: count }, (_, index) => first + index),
    batch,
  )) {
    const { injected, failures } = await run(sandbox, sandbox.plane.tokens.drainward, seeds);
    for (const [fault, times] of Object.entries(injected)) faults[fault] = (faults[fault] ?? 0) + times;
    for (const failure of failures) console.error(`FAILED ${failure}`);
    failed += failures.length;
    console.log(`seeds ${seeds[0]} to ${seeds.at(-1)}: ${failures.length} failures`);
    await sandbox.reset();
  }
} finally {
  await sandbox.stop();
}
const total = Object.values(faults).reduce((sum, times) => sum + times, 0);
console.log(
  `${count} seeds of ${what}, ${total} faults and other events ${JSON.stringify(faults)}, ${failed} failures`,
);
if (failed > 0)
  console.log(`To run one again: npm run soak -- ${values[what] ? `--${what} ` : ''}--seed SEED --count 1`);
process.exit(failed > 0 ? 1 : 0);
