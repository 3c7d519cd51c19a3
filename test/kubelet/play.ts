import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Sandbox } from '../../sandbox/index.js';
import { HOME } from '../../sandbox/real-node/containment.js';
import { RealKubelets } from '../../sandbox/real-node/index.js';
import { waitFor } from '../../sandbox/wait.js';
import { eventsOn } from './events.js';

const PATIENCE_MS = 240_000;

/** Starts a cluster with these nodes, on `real` or `simulated` kubelets. */
export async function startCluster(side, nodes) {
  const sandbox = await Sandbox.start();
  const real = side === 'real' ? await RealKubelets.takeOver(sandbox) : undefined;
  for (const name of nodes) await sandbox.nodes.add({ name });
  await Promise.all(nodes.map((name) => real?.add(name)));
  const runnable = (options) => (real ? { ...options, spec: real.spec(options) } : options);
  await sandbox.add.csiPlugin(runnable({ name: 'ebs-csi-node' }));
  // drainward does not drain a cluster's last node.
  await sandbox.nodes.add({ name: 'spare' });
  return { sandbox, runnable, kubelets: real ?? sandbox.kubelets };
}

export async function addPods({ sandbox, runnable }, node, { pods }) {
  const add = async ([name, { hasVolume, ...options }]) => {
    const claims = hasVolume ? [await sandbox.add.claim()] : undefined;
    await sandbox.add.pod(runnable({ ...options, name: `${node}-${name}`, on: node, claims }));
  };
  await Promise.all(Object.entries(pods).map(add));
}

/** Gives a scenario's events in their order, what drainward printed, and the error if it did not come to its end. */
export async function play({ sandbox, kubelets }, node, { run }) {
  const start = Date.now();
  const marks = [];
  let output = '';
  let hasFailed = false;
  const mark = (name) => marks.push({ name, at: Date.now() });
  // The pause keeps the simulator's answer out of the mark's own millisecond.
  const marked = (name, act) => () => sleep(10, mark(name)).then(act);
  const events = () =>
    [...eventsOn(node, kubelets.journal, sandbox.history), ...marks]
      .map(({ name, at }) => ({ name, at: at - start }))
      .filter(({ at }) => at >= 0)
      .sort((a, b) => a.at - b.at);

  async function drainward(command, ...flags) {
    const args = [join(HOME, 'dist/cli/drainward.js'), command, node, ...flags];
    const child = spawn(process.execPath, args, { env: sandbox.env(), timeout: PATIENCE_MS });
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
    const [status, signal] = await once(child, 'close');
    await catchUp(sandbox);
    hasFailed ||= status !== 0;
    mark(`${command} exits with ${status ?? signal}`);
  }

  async function seen(what) {
    const isSeen = () => events().some(({ name }) => name === what);
    await waitFor(() => isSeen() || hasFailed, { what, timeoutMs: PATIENCE_MS });
    if (!isSeen()) throw new Error(`drainward failed before "${what}"`);
  }

  const error = await run({
    drainward,
    mark,
    seen,
    record: () => JSON.parse(sandbox.view.nodes.get(node).metadata.annotations['drainward/record']),
    remove: (pod, options) => sandbox.api.delete('pods', `${node}-${pod}`, options),
    restartKubelet: marked('kubelet restarts', () => kubelets.restart(node)),
    reboot: marked('the power goes', () => kubelets.reboot(node)),
  }).catch((thrown) => thrown);
  return { events: events(), output, error };
}

/** The command's watches may have heard of a removal before ours. */
async function catchUp({ api, view }) {
  for (const informer of [view.pods, view.attachments]) {
    const live = (await api.list(informer.resource)).map(({ metadata }) => metadata.uid);
    await waitFor(() => informer.all().every(({ metadata }) => live.includes(metadata.uid)));
  }
}
