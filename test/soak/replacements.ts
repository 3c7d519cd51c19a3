import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { seededMix } from '../../sandbox/faults/index.js';
import { waitFor } from '../../sandbox/wait.js';
import { OWNERS_CONFIG, stagePool } from '../support/pools.js';
import { inProcess, startProxies } from '../support/runner.js';
import { brokenRules, FAULT_RATE, SILENCE_LIMIT } from './batch.js';

const MOST_RUNS = 60;
const OWNERS = [['group'], ['machineSet'], ['group', { kind: 'mixed' }], ['machineDeployment']];
const SIZE = 2;

/**
 * Replaces a full pool for each seed, side by side, each through its own faults. Some rolls are killed again and again, some
 * have a second copy, some are cancelled on the way, and some meet the autoscaler. A command that fails is run again.
 */
export async function runReplacements(sandbox, token, seeds) {
  const injected = {};
  const count = (fault, times = 1) => Object.assign(injected, { [fault]: (injected[fault] ?? 0) + times });
  const staged = await pLimit(4).map(seeds, async (seed) => {
    const [kind, options] = OWNERS[seed % OWNERS.length];
    const times = { bootMs: 600 + ((seed * 53) % 1500), startMs: (seed * 37) % 700 };
    const pool = await stagePool(sandbox, kind, { name: `seed-${seed}`, size: SIZE, ...times, ...options });
    const isCancelled = seed % 7 === 3;
    // Cluster API shrinks an older set first, so a new Machine could not be taken back there.
    const isOutdated = !(isCancelled && kind === 'machineDeployment');
    if (isOutdated) await pool.changeTemplate();
    return { seed, pool, isCancelled, isOutdated };
  });
  const progress = async () =>
    JSON.stringify((await sandbox.api.find('configmaps', 'kube-system/drainward-rolls'))?.data ?? {});
  const mayEndShort = [];

  async function replace({ seed, pool, isCancelled, isOutdated }) {
    const choice = { targets: [], selector: `pool=${pool.name}` };
    const request = { ...choice, replace: true, outdated: isOutdated, maxUnavailable: seed % 3 ? '1' : '2' };
    const isStored = async () => (await progress()).includes(`pool=${pool.name}\\"`);
    const log = [];
    async function once(label, asked, killsAfter = undefined) {
      const proxies = await startProxies(sandbox, seededMix({ seed: `${seed} ${label}`, rate: FAULT_RATE }));
      const runner = inProcess(sandbox, { token, config: OWNERS_CONFIG, proxies, silenceLimit: SILENCE_LIMIT });
      const timer = killsAfter && setTimeout(() => count('kills') && runner.kill(), killsAfter);
      const report = await runner.roll(asked);
      clearTimeout(timer);
      await Promise.all([runner.kill(), proxies.stop()]);
      for (const [fault, times] of proxies.both.flatMap((proxy) => Object.entries(proxy.injected))) count(fault, times);
      log.push(
        ...runner.log,
        `${label}: ${JSON.stringify(report.error ?? report.results?.map(({ outcome, message }) => [outcome, message]))}`,
      );
      return report.exitCode === 0 && !(await isStored());
    }
    const killTime = (run) => 1500 + ((seed * 331 + run * 977) % 9000);
    const repeat = async (label, asked, kills) => {
      for (let run = 0; run < MOST_RUNS; run++)
        if (await once(`${label} ${run}`, asked, run < kills ? killTime(run) : undefined)) return;
    };

    const hasLaunched = waitFor(() => pool.launched.length > 0, { timeoutMs: 600_000 });
    const grows = seed % 3 === 1;
    const grown =
      grows && hasLaunched.then(() => sleep(killTime(9) / 2)).then(() => count('scale-ups') && pool.scaleUp());
    if (isCancelled) {
      for (let run = 0; pool.launched.length === 0; run++) await once(`first ${run}`, request, 3000 + killTime(run));
      count('cancellations');
      await repeat('cancel', { ...choice, cancel: true }, seed % 2 ? 2 : 0);
    } else {
      const copy = seed % 5 === 0 && hasLaunched.then(() => count('second copies') && once('copy', request));
      await repeat('roll', request, seed % 2 ? 3 : 0);
      await copy;
    }
    await grown;

    // SetDesiredCapacity takes no precondition, so the autoscaler's instance can be taken for ours. Nothing leaks by that.
    const wasResized = sandbox.aws.calls.some(
      ({ action, input }) => action === 'SetDesiredCapacity' && input.AutoScalingGroupName === pool.name,
    );
    if (grows && wasResized) mayEndShort.push(pool.name);
    const sizes = grows ? [SIZE + 1, ...(wasResized ? [SIZE] : [])] : [SIZE];
    const end = async () => {
      const { size, old, fresh, ready } = pool.state();
      const cordoned = pool.instances.filter(({ id }) => pool.nodeOf(id)?.spec.unschedulable).length;
      return {
        isStored: await isStored(),
        isItsSize: sizes.includes(size) && old + fresh === size,
        old: isCancelled ? 0 : old,
        ready,
        cordoned,
      };
    };
    const right = { isStored: false, isItsSize: true, old: 0, ready: SIZE, cordoned: 0 };
    const isRight = await waitFor(async () => isDeepStrictEqual(await end(), right), { timeoutMs: 15_000 }).catch(
      () => false,
    );
    count('nodes replaced', SIZE - pool.state().old);
    return isRight
      ? []
      : [`seed ${seed}: it ended as ${JSON.stringify([await end(), pool.state()])}\n${log.join('\n')}`];
  }

  const failures = (await Promise.all(staged.map(replace))).flat();
  return { injected, failures: [...failures, ...(await brokenRules(sandbox, seeds, { mayEndShort }))] };
}
