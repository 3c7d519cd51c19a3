import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { isReady } from '../../sandbox/api/objects.js';
import { seededMix } from '../../sandbox/faults/index.js';
import { waitFor } from '../../sandbox/wait.js';
import { inProcess, startProxies } from '../support/runner.js';
import { brokenRules, FAULT_RATE, SILENCE_LIMIT } from './batch.js';

const MOST_RUNS = 60;
const TREATMENTS = ['reboot', 'reboot', 'exec', 'drain'];

/** A pool of three nodes in two zones, with a Deployment behind a budget, a daemon, and a node to spare. */
async function stage({ nodes, add }, seed) {
  const name = `roll-${seed}`;
  const place = (zone, labels) =>
    nodes.add({
      labels: { home: name, ...labels },
      instance: { zone: `us-east-1${zone}`, rebootMs: 400 + ((seed * 53) % 900) },
    });
  const pool = await Promise.all([...'aba'].map((zone) => place(zone, { pool: name })));
  const spec = { nodeSelector: { home: name } };
  await add.deployment({ name, replicas: 3, startMs: (seed * 37) % 700, stopMs: (seed * 71) % 500, spec });
  await Promise.all([place('c'), add.budget({ name, maxUnavailable: 1 })]);
  await add.daemonSet({ name: `${name}-daemon`, startMs: (seed * 97) % 1500, spec, nodeCount: 4 });
  return { seed, name, pool, treatment: TREATMENTS[seed % TREATMENTS.length], maxUnavailable: seed % 3 ? '1' : '2' };
}

/**
 * Runs one roll for each seed, side by side, each through its own faults. Some are killed again and again, and some have a
 * second copy. A command that fails is run again, as a person would.
 */
export async function runRolls(sandbox, token, seeds) {
  const injected = {};
  const count = (fault, times = 1) => Object.assign(injected, { [fault]: (injected[fault] ?? 0) + times });
  const staged = await pLimit(6).map(seeds, (seed) => stage(sandbox, seed));
  const progress = async () =>
    JSON.stringify((await sandbox.api.find('configmaps', 'kube-system/drainward-rolls'))?.data ?? {});

  async function roll({ seed, name, pool, treatment, maxUnavailable }) {
    const problems = [];
    const running = new Set();
    const exec = async (node) => {
      if (running.has(node.name)) problems.push(`the command ran twice at once for ${node.name}`);
      running.add(node.name);
      await sleep(300);
      if (!(await sandbox.api.get('nodes', node.name)).spec.unschedulable)
        problems.push(`${node.name} was in service under its command`);
      running.delete(node.name);
    };
    const request = {
      targets: [],
      selector: `pool=${name}`,
      maxUnavailable,
      reboot: treatment === 'reboot',
      exec: treatment === 'exec' ? 'true' : undefined,
    };
    const isStored = async () => (await progress()).includes(`pool=${name}\\"`);
    let hasBegun = false;
    const log = [];

    async function once(label, killsAfter = undefined) {
      const proxies = await startProxies(sandbox, seededMix({ seed: `${seed} ${label}`, rate: FAULT_RATE }));
      const runner = inProcess(sandbox, { token, config: {}, proxies, silenceLimit: SILENCE_LIMIT });
      const timer = killsAfter && setTimeout(() => count('kills') && runner.kill(), killsAfter);
      const report = await runner.roll(request, exec);
      clearTimeout(timer);
      await Promise.all([runner.kill(), proxies.stop()]);
      for (const [fault, times] of proxies.both.flatMap((proxy) => Object.entries(proxy.injected))) count(fault, times);
      hasBegun ||= report.exitCode === 0 || (await isStored());
      log.push(...runner.log, `${label}: ${JSON.stringify(report.error ?? report.exitCode)}`);
    }

    const copy =
      seed % 5 === 0 && waitFor(isStored, { timeoutMs: 90_000 }).then(() => count('second copies') && once('copy'));
    for (let run = 0; run < MOST_RUNS && (!hasBegun || (await isStored())); run++)
      await once(run, seed % 2 && run < 3 ? 1000 + ((seed * 331 + run * 977) % 6000) : undefined);
    await copy;

    const endOf = (node) => {
      const { spec } = sandbox.view.nodes.get(node.name);
      const boots = sandbox.kubelets.journal.filter((it) => it.node === node.name && it.event === 'rebooted').length;
      return [spec.unschedulable === true, boots];
    };
    const end = async () => [await isStored(), sandbox.add.podsOf(name).filter(isReady).length, ...pool.map(endOf)];
    const right = [false, 3, ...pool.map(() => [treatment === 'drain', treatment === 'reboot' ? 1 : 0])];
    const isRight = await waitFor(async () => isDeepStrictEqual(await end(), right), { timeoutMs: 3000 }).catch(
      () => false,
    );
    if (!isRight) problems.push(`it ended as ${JSON.stringify(await end())}`);
    return problems.map((problem) => `seed ${seed} (${treatment}): ${problem}\n${log.join('\n')}`);
  }

  const failures = (await Promise.all(staged.map(roll))).flat();
  return { injected, failures: [...failures, ...(await brokenRules(sandbox, seeds))] };
}
