import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { seededMix } from '../../sandbox/faults/index.js';
import { checkSafety } from '../../sandbox/safety/index.js';
import { waitFor } from '../../sandbox/wait.js';
import { configFor, END_STATES, endState, FLOWS, prepareFlows, stageNode } from '../support/flows.js';
import { inProcess, startProxies } from '../support/runner.js';
import { hasRace, race, stageRace } from './racing.js';
import { addStaleTwin, beRude, hasTwin, registerAgain, rudenessFor } from './rudeness.js';

export const FAULT_RATE = 0.08;
const MOST_DELIVERIES = 40;
export const SILENCE_LIMIT = 2000;
/** A request that a proxy fails never reaches the audit log, so the checker allows for the time that such faults take. */
export const CHECKER_SETTINGS = {
  maxVoluntaryDrains: '100%',
  machineHook: true,
  surge: true,
  fenceAfterMs: 0,
  overdueAfterMs: 1000,
  lostTimeMs: 20_000,
};

/**
 * Runs one remediation for each seed, side by side, each through its own faults. A runner that fails gets its event
 * again, as from Lambda or a sweep. The seed gives the flow, the pods' speed and the faults.
 */
export async function runBatch(sandbox, token, seeds) {
  // Without enough nodes that stay, the silent ones would be too many to fence.
  await prepareFlows(sandbox, 2 + Math.ceil(seeds.length / 4));
  const injected = {};
  const failures = [];
  const staged = await pLimit(12).map(seeds, async (seed) => {
    const flow = Object.keys(FLOWS)[seed % Object.keys(FLOWS).length];
    const rudeness = rudenessFor(seed, flow);
    const node = await stageNode(sandbox, flow, {
      name: `seed-${seed}`,
      stopMs: (seed * 37) % 900,
      grace: rudeness.grace,
    });
    if (rudeness.app)
      await sandbox.add.pod({ name: `${node.name}-operated`, on: node.name, labels: { app: rudeness.app } });
    await rudeness.stage?.(sandbox, node);
    if (rudeness.name !== 'none') injected[rudeness.name] = (injected[rudeness.name] ?? 0) + 1;
    if (hasTwin(seed, flow)) {
      await addStaleTwin(sandbox, node);
      injected['twin Nodes'] = (injected['twin Nodes'] ?? 0) + 1;
    }
    const racing = hasRace(seed) && (await stageRace(sandbox, `race-${seed}`));
    return { seed, flow, node, rudeness, racing };
  });
  await beRude(sandbox, new Map(staged.map((run) => [run.node.name, run])));

  async function remediate({ seed, flow, node, rudeness }) {
    const proxies = await startProxies(sandbox, seededMix({ seed, rate: FAULT_RATE }));
    const runner = inProcess(sandbox, { token, config: configFor(flow), proxies, silenceLimit: SILENCE_LIMIT });
    const event = await FLOWS[flow](sandbox, node);
    const isBack = rudeness.registersAgain && registerAgain(sandbox, node);
    let report = await runner.handle(event);
    for (let delivery = 1; report.exitCode === 1 && delivery < MOST_DELIVERIES; delivery++) {
      // Lambda delivers again after a minute, which no Node that registers again is away for.
      await waitFor(
        () =>
          !rudeness.registersAgain ||
          !sandbox.history.changes('nodes', node.name).some(({ object }) => object.spec?.unschedulable) ||
          isBack.then(() => true),
      );
      report = await runner.handle(event);
    }
    await isBack;
    await runner.kill();
    await proxies.stop();
    for (const [fault, count] of proxies.both.flatMap((proxy) => Object.entries(proxy.injected)))
      injected[fault] = (injected[fault] ?? 0) + count;
    return { seed, flow, node, report, log: runner.log };
  }

  async function runRace({ seed, racing }) {
    const faults = (side) => seededMix({ seed: `${seed} ${side}`, rate: FAULT_RATE });
    const problems = await race(sandbox, racing, { token, faults, silenceLimit: SILENCE_LIMIT });
    injected['racing drains'] = (injected['racing drains'] ?? 0) + 1;
    failures.push(...problems.map((problem) => `seed ${seed} (racing drains): ${problem}`));
  }

  const [runs] = await Promise.all([
    Promise.all(staged.map(remediate)),
    Promise.all(staged.filter(({ racing }) => racing).map(runRace)),
  ]);
  // A runner that fails just after completing its hook leaves the record to the next sweep.
  const proxies = await startProxies(sandbox, () => undefined);
  const sweeper = inProcess(sandbox, { token, config: configFor('fence'), proxies });
  const evictions = async () =>
    (await sandbox.audit.read()).filter(({ subresource }) => subresource === 'eviction').length;
  const before = await evictions();
  await sweeper.sweep();

  if ((await evictions()) > before)
    failures.push(`seeds ${seeds[0]} to ${seeds.at(-1)}: a runner reported an end with pods left to evict`);

  for (const { seed, flow, node, report, log } of runs) {
    const isRight = async () => isDeepStrictEqual(await endState(sandbox, node), END_STATES[flow]);
    if (report.exitCode === 0 && (await waitFor(isRight, { timeoutMs: 3000 }).catch(() => false))) continue;
    failures.push(`seed ${seed} (${flow}): ${JSON.stringify({ report, end: await endState(sandbox, node), log })}`);
  }
  // An instance that EC2 omits is suspected only once its Node is old, so one more sweep sees the cluster a day later.
  proxies.cluster.clockOffsetMs = 86_400_000;
  await sweeper.sweep();
  await Promise.all([sweeper.kill(), proxies.stop()]);
  return { injected, failures: [...failures, ...(await brokenRules(sandbox, seeds))] };
}

export async function brokenRules(sandbox, seeds, settings = {}) {
  const violations = await checkSafety(sandbox, { ...CHECKER_SETTINGS, ...settings });
  return violations.map(({ rule, what }) => `seeds ${seeds[0]} to ${seeds.at(-1)}: ${rule}: ${what}`);
}
