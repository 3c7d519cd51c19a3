// This is PID 1 of the containment, so every other process there ends with it.
import { kubeletTimes } from '../../sandbox/simulators/kubelet-times.js';
import { addPods, play, startCluster } from './play.js';
import { SCENARIOS } from './scenarios.js';
import { disagreements } from './verdict.js';

process.stdin.on('end', () => process.exit(1)).resume();

// A slow driver shows what waits for the unstaging, and what does not. Every other time is the real one.
kubeletTimes.unstage = 6000;

const nodes = process.argv.slice(2);
const clusters = await Promise.all(['real', 'simulated'].map((side) => startCluster(side, nodes)));
await Promise.all(clusters.flatMap((cluster) => nodes.map((node) => addPods(cluster, node, SCENARIOS[node]))));
const agreed = await Promise.all(nodes.map(compare));
const faults = clusters.flatMap(({ sandbox }) => sandbox.faults);
for (const fault of faults) console.log('FAILED a simulator:', fault);
process.exit(agreed.every(Boolean) && faults.length === 0 ? 0 : 1);

async function compare(node) {
  const scenario = SCENARIOS[node];
  const [real, simulated] = await Promise.all(clusters.map((cluster) => play(cluster, node, scenario)));
  const namesIn = ({ events }) => events.map(({ name }) => name);
  const problems = [
    ...[real, simulated].flatMap(({ error }) => error?.message ?? []),
    ...disagreements(scenario, { real: namesIn(real), simulated: namesIn(simulated) }),
  ];
  console.log(`${problems.length === 0 ? 'ok' : 'FAILED'} ${scenario.title} (${real.events.length} events)`);
  if (problems.length === 0) return true;
  for (const problem of problems) console.log(`\n${problem}`);
  for (const [side, { events, output }] of Object.entries({ real, simulated })) {
    console.log(`\nOn the ${side} kubelet:`);
    for (const { name, at } of events) console.log(`${(at / 1000).toFixed(1).padStart(7)} s  ${name}`);
    console.log(output);
  }
  return false;
}
