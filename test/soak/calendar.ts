import { setTimeout as sleep } from 'node:timers/promises';
import { rebalanceEvent, spotWarningEvent } from '../../sandbox/aws/events.js';
import { seededMix } from '../../sandbox/faults/index.js';
import { DEADLOCK, deadlockRule, HOUR, schedule, windowIn } from '../support/calendar.js';
import { inProcess, startProxies } from '../support/runner.js';
import { brokenRules, FAULT_RATE, SILENCE_LIMIT } from './batch.js';

const MOST_SWEEPS = 15;

/**
 * Each seed has a cluster to itself, because a storm and a freeze are the whole cluster's. Its window closes and a freeze
 * begins while a roll, maintenance, a repair and a storm are under way, through faults and kills. Then all that passes.
 */
export async function runCalendar(sandbox, token, [seed]) {
  const { nodes, add, agents, api, aws } = sandbox;
  const injected = {};
  const count = (what, times = 1) => Object.assign(injected, { [what]: (injected[what] ?? 0) + times });
  const within = (salt, most) => (seed * salt) % most;
  const [pool, others] = await Promise.all([nodes.addMany(3, { labels: { pool: 'a' } }), nodes.addMany(12)]);
  const [listed, advised, warned, faulty, ...rest] = others;
  await Promise.all(
    [...pool, listed, advised, warned, faulty].map(({ name }) =>
      add.deployment({ name: `on-${name}`, on: name, stopMs: within(37, 900) }),
    ),
  );

  const window = windowIn(0, 1000 + within(311, 5000));
  const keys = { rebalance: 'drain', maxVoluntaryDrains: 3, repair: [deadlockRule('reboot')] };
  const log = [];
  async function once(label, config, work, killsAfter = undefined) {
    const mix = seededMix({ seed: `${seed} ${label}`, rate: FAULT_RATE });
    // A reboot that is denied rightly stops a repair until a person comes, and nobody comes here.
    const proxies = await startProxies(sandbox, (request) => {
      const fault = mix(request);
      return request.summary.startsWith('Reboot') && /^40[13]$/.test(fault) ? undefined : fault;
    });
    const runner = inProcess(sandbox, { token, config, proxies, silenceLimit: SILENCE_LIMIT });
    const timer = killsAfter && setTimeout(() => count('kills') && runner.kill(), killsAfter);
    const report = await work(runner);
    clearTimeout(timer);
    await Promise.all([runner.kill(), proxies.stop()]);
    for (const [fault, times] of proxies.both.flatMap((proxy) => Object.entries(proxy.injected))) count(fault, times);
    log.push(
      ...runner.log,
      `${label}: ${report.error ?? report.exitCode} ${report.results?.flatMap(({ message }) => message ?? []) ?? ''}`,
    );
    return report;
  }
  /** Lambda delivers an event again if its function has failed. */
  async function deliver(label, config, event) {
    for (const delivery of [1, 2, 3, 4])
      if ((await once(`${label} ${delivery}`, config, (runner) => runner.handle(event))).exitCode !== 1) return;
  }
  const freeze = (freezes) =>
    api.patch('configmaps', 'kube-system/drainward-state', {
      metadata: { annotations: { 'drainward/freezes': freezes } },
    });
  const roll = (runner) => runner.roll({ targets: [], selector: 'pool=a', reboot: true });
  const later = (salt, work) => sleep(within(salt, 6000)).then(work);

  await api.create('configmaps', { metadata: { name: 'drainward-state', namespace: 'kube-system' } });
  const closing = { ...keys, windows: window.windows };
  const stormy = seed % 2 ? rest.slice(0, 5) : [];
  await Promise.all([
    once('roll', closing, roll, 9000),
    later(173, () => schedule(sandbox, listed, 1.5 * HOUR)),
    later(911, () => once('advice', closing, (runner) => runner.handle(rebalanceEvent(advised.instanceId)), 3000)),
    later(577, () => deliver('warning', closing, spotWarningEvent(warned.instanceId))),
    later(733, () =>
      Promise.all(
        [...stormy, faulty].map(({ name }) =>
          agents.fault(name, { ...DEADLOCK, agoMs: name === faulty.name ? HOUR : 0 }),
        ),
      ),
    ),
    seed % 3 === 0 &&
      later(
        409,
        () => count('freezes') && freeze(JSON.stringify([{ from: new Date(), until: new Date(Date.now() + HOUR) }])),
      ),
    (async () => {
      for (const run of [1, 2, 3, 4])
        await Promise.all([once(`sweep ${run}`, closing, (runner) => runner.sweep(), 2200), sleep(2200)]);
    })(),
  ]);
  const isOut = ({ name }) => sandbox.view.nodes.get(name).spec.unschedulable === true;
  const reboots = () => aws.calls.filter(({ action, outcome }) => action === 'RebootInstances' && outcome === 'ok');
  count(
    'windows that closed in mid-roll',
    Number(reboots().filter(({ targets }) => targets[0].id !== faulty.instanceId).length < pool.length),
  );
  count('storms', Number(stormy.length > 0));
  const failures = isOut(warned) ? [] : ['the calendar held a Spot warning'];

  const reopenedAt = Date.now();
  // A roll remembers its windows, so only another window lets it go on.
  const reopened = { ...keys, windows: windowIn(0, HOUR).windows };
  await Promise.all([freeze(null), ...stormy.map(({ name }) => agents.restart(name))]);
  await deliver('advice again', reopened, rebalanceEvent(advised.instanceId));
  const end = async () => ({
    out: [...pool, ...others].filter(isOut).map(({ name }) => name),
    rebooted: reboots()
      .map(({ targets }) => targets[0].id)
      .sort(),
    rolls: (await api.find('configmaps', 'kube-system/drainward-rolls'))?.data ?? {},
  });
  const right = JSON.stringify({
    out: [listed, advised, warned].map(({ name }) => name),
    rebooted: [...pool, faulty].map(({ instanceId }) => instanceId).sort(),
    rolls: {},
  });
  for (let run = 0; run < MOST_SWEEPS && JSON.stringify(await end()) !== right; run++) {
    const isRolling = JSON.stringify((await end()).rolls).includes('pool=a') || reboots().length < 2;
    await Promise.all([
      isRolling && once(`roll ${run}`, reopened, roll),
      once(`last ${run}`, reopened, (runner) => runner.sweep(), 30_000),
    ]);
  }
  if (JSON.stringify(await end()) !== right)
    failures.push(`it ended as ${JSON.stringify(await end())}\n${log.join('\n')}`);
  const openBetween = [
    [window.from, window.until],
    [reopenedAt, Number.POSITIVE_INFINITY],
  ];
  const broken = await brokenRules(sandbox, [seed], { ...keys, openBetween });
  return { injected, failures: [...failures.map((failure) => `seed ${seed}: ${failure}`), ...broken] };
}
