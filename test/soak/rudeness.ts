import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../sandbox/wait.js';

const STATUSES = [400, 401, 403, 404, 409, 429, 500];
const statusFor = (seed) => STATUSES[Math.floor(seed / 11) % STATUSES.length];
const ORDERLY = ['hook', 'spot'];

/**
 * What a cluster does to a remediation, beside the faults on the wire. `judge` answers the first evictions of the
 * node's database, `judgeNode` the first writes to its Node, and `stage` changes the node before its event.
 */
const RUDENESS = {
  none: {},
  'webhook refuses': { judge: (seed) => ({ code: statusFor(seed), message: 'not now' }) },
  'webhook hangs': { judge: () => 'hang' },
  'webhook is slow': { judge: () => sleep(1500, 'allow') },
  'webhook refuses the Node': { judgeNode: (seed) => ({ code: statusFor(seed), message: 'frozen' }) },
  KubeVirt: { app: 'virt-launcher' },
  Strimzi: { app: 'kafka' },
  'deferred eviction': { app: 'behind-balancer' },
  'hours of grace': { grace: 5 * 3600 },
  'EC2 omits the instance': {
    flows: ORDERLY,
    async stage({ aws, kubelets }, node) {
      aws.instance(node.instanceId).isOmitted = true;
      await kubelets.setHealth(node.name, 'unready');
    },
  },
  'Node registers again': { flows: ORDERLY, registersAgain: true },
};

/** There are eleven kinds and nine flows, so every pair of them comes up in 99 seeds. */
export function rudenessFor(seed, flow) {
  const [name, rudeness] = Object.entries(RUDENESS)[seed % Object.keys(RUDENESS).length];
  return rudeness.flows?.includes(flow) === false ? { name: 'none' } : { name, ...rudeness };
}

/** One set of webhooks and operators serves a whole batch. `runs` is by node name. */
export async function beRude({ webhooks, operators }, runs) {
  const seen = new Map();
  const firstTimes = (times, kind, nodeOf) => (request) => {
    const run = runs.get(nodeOf(request.name));
    const key = `${kind} ${request.name}`;
    if (!run?.rudeness[kind] || !request.userInfo.username.includes('drainward')) return 'allow';
    seen.set(key, (seen.get(key) ?? 0) + 1);
    return seen.get(key) <= times ? run.rudeness[kind](run.seed) : 'allow';
  };
  await Promise.all([
    webhooks.add({
      name: 'pods.example.com',
      on: 'evictions',
      timeoutSeconds: 5,
      judge: firstTimes(1, 'judge', (pod) => pod.replace(/-db$/, '')),
    }),
    webhooks.add({ name: 'nodes.example.com', on: 'node updates', judge: firstTimes(2, 'judgeNode', (node) => node) }),
    operators.kubevirt(),
    operators.strimzi(),
    operators.gracefulDrain({ delayMs: 3000 }),
  ]);
}

/** Resolves when the Node is back. It is deleted as soon as its drain has begun. */
export async function registerAgain({ view, nodes }, node) {
  await waitFor(() => view.nodes.get(node.name)?.spec?.unschedulable, { timeoutMs: 300_000 });
  await nodes.registerAgain(node, 300);
}

/** Five shares no factor with the number of flows or of kinds of rudeness. In the other flows no Node is alive. */
export const hasTwin = (seed, flow) => seed % 5 === 2 && flow !== 'fence' && flow !== 'dead-instance';

/** A second Node of the same instance, silent and empty, which must count for nothing. It is even the newer one. */
export async function addStaleTwin({ nodes, kubelets }, { name, instanceId }) {
  const twin = await nodes.add({ name: `${name}-twin`, instance: instanceId });
  await kubelets.setHealth(twin.name, 'silent');
}
