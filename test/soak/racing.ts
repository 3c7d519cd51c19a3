import { spotWarningEvent } from '../../sandbox/aws/events.js';
import { FLOW_CONFIG } from '../support/flows.js';
import { inProcess, startProxies } from '../support/runner.js';

const MOST_DELIVERIES = 40;

/** Seven shares no factor with the number of flows or of kinds of rudeness. */
export const hasRace = (seed) => seed % 7 === 3;

/** Two new nodes that each hold one of a Deployment's two replicas. Its other pods can land only on spare nodes. */
export async function stageRace({ add, nodes }, name, { startMs = 1000, ...options } = {}) {
  const pair = await nodes.addMany(2, { labels: { race: name } });
  const term = (key, value) => ({ matchExpressions: [{ key, operator: 'In', values: [value] }] });
  const apart = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: { app: name } } };
  const affinity = {
    nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: {
        nodeSelectorTerms: [term('race', name), term('spare', 'true')],
      },
      preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference: term('race', name) }],
    },
    podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] },
  };
  const pods = await add.deployment({ name, replicas: 2, startMs, spec: { affinity }, ...options });
  if (!pair.every((node) => pods.some(({ spec }) => spec.nodeName === node.name)))
    throw new Error(`The replicas of ${name} are not on its two nodes`);
  return { pair, pods };
}

/** Holds the writes that match until two have come, so that neither sender has seen the other's. */
export function together(matches) {
  const paths = new Set();
  let release = () => {};
  const both = new Promise((resolve) => (release = resolve));
  return async (request) => {
    if (request.kind !== 'write' || !matches(request)) return;
    if (paths.add(request.path).size === 2) release();
    await both;
  };
}

export const isCordon = ({ body }) => body.includes('"unschedulable":true');

/**
 * Drains both nodes from separate runners, whose cordons land together. It returns what went wrong, except that only
 * the safety checker knows whether a pod was always Ready.
 */
export async function race(
  sandbox,
  { pair },
  { token, faults = (_side) => () => undefined, silenceLimit = undefined },
) {
  const meet = together(isCordon);
  const problems = pair.map(async (node, side) => {
    const fault = faults(side);
    const proxies = await startProxies(sandbox, (request) => {
      // A cordon that meets a fault counts too. If only its reply is lost, no second one comes to release the other.
      const met = meet(request);
      return fault(request) ?? met;
    });
    const runner = inProcess(sandbox, { token, config: FLOW_CONFIG, proxies, silenceLimit });
    const event = spotWarningEvent(node.instanceId);
    let report = await runner.handle(event);
    for (let delivery = 1; report.exitCode === 1 && delivery < MOST_DELIVERIES; delivery++)
      report = await runner.handle(event);
    await Promise.all([runner.kill(), proxies.stop()]);
    const left = await sandbox.api.list('pods', { fieldSelector: `spec.nodeName=${node.name}` });
    return report.exitCode === 0 && left.length === 0
      ? []
      : [JSON.stringify({ report, left: left.map(({ metadata }) => metadata.name), log: runner.log })];
  });
  return (await Promise.all(problems)).flat();
}
