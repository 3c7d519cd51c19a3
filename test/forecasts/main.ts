import { parseArgs } from 'node:util';
import { Sandbox } from '../../sandbox/index.js';
import { chunks } from '../../shared/wait.js';
import { runTrials } from './trial.js';

const BATCH = 20;
const { values } = parseArgs({
  options: { seed: { type: 'string', default: '1' }, count: { type: 'string', default: '300' } },
});
const [first, count] = [Number(values.seed), Number(values.count)];
if (![first, count].every((number) => Number.isInteger(number) && number > 0)) {
  console.error('Usage: npm run test:forecasts -- [--seed FIRST] [--count N]');
  process.exit(2);
}

const sandbox = await Sandbox.start({ lean: true });
const trials = [];
try {
  for (const seeds of chunks(
    Array.from({ length: count }, (_, index) => first + index),
    BATCH,
  )) {
    const batch = await runTrials(sandbox, sandbox.plane.tokens.drainward, seeds);
    const disagreements = batch.filter(({ passes, ends }) => passes !== ends);
    for (const { seed, passes, details } of disagreements)
      console.log(`${passes ? 'WRONGLY PASSED' : 'too careful'}: seed ${seed} ${JSON.stringify(details)}`);
    for (const { seed, error } of batch) if (error) console.log(`UNDECIDED: seed ${seed}: ${error}`);
    console.log(
      `seeds ${seeds[0]} to ${seeds.at(-1)}: ${disagreements.length} disagreements, and ${batch.filter(({ ends }) => ends).length} drains ended`,
    );
    trials.push(...batch);
    await sandbox.reset();
  }
} finally {
  await sandbox.stop();
}

const counted = (passes, ends) => trials.filter((trial) => trial.passes === passes && trial.ends === ends).length;
const undecided = trials.filter(({ error }) => error).length;
console.log(`
${count} clusters. In ${trials.filter(({ isStalled }) => isStalled).length}, a replacement with no node held the drain.
check passed, and the drain ended:        ${counted(true, true)}
check blocked, and the drain never ended: ${counted(false, false)}
check blocked, but the drain ended:       ${counted(false, true)}
check passed, but the drain never ended:  ${counted(true, false)}
undecided, because the trial failed:      ${undecided}
To run one again: npm run test:forecasts -- --seed SEED --count 1`);
process.exit(counted(true, false) + undecided > 0 ? 1 : 0);
