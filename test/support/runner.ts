import { setMaxListeners } from 'node:events';
import { startAwsProxy } from '../../sandbox/faults/index.js';
import { connectionFor } from '../../shared/aws/cluster-access.js';
import { lazyAws } from '../../shared/aws/index.js';
import { dispatchHere } from '../../shared/commands/here.js';
import { requestRoll } from '../../shared/commands/roll.js';
import { sweepHere } from '../../shared/commands/sweep.js';
import { parseConfig } from '../../shared/config/schema.js';
import { parseEvents } from '../../shared/events/parse.js';
import { Intake } from '../../shared/intake/intake.js';
import { Kube } from '../../shared/kubernetes/client.js';
import { Transport } from '../../shared/kubernetes/transport.js';
import { errorReport, reportOf } from '../../shared/model/report.js';
import { observing } from '../../shared/observe/observer.js';
import { hostHere } from '../../shared/roll/host.js';
import { timingsInForce } from './timings.js';

/** A proxy for the cluster and one for AWS, which `decide` governs together. */
export async function startProxies(sandbox, decide) {
  const both = await Promise.all([sandbox.startProxy(), startAwsProxy(sandbox.aws.endpoint)]);
  for (const proxy of both) proxy.decide = decide;
  return { cluster: both[0], aws: both[1], both, stop: () => Promise.all(both.map((proxy) => proxy.stop())) };
}

/** The CLI's core in this process, for tests that need more runners than the machine has room for as processes. */
export function inProcess(sandbox, { token, config, proxies, silenceLimit = undefined, timeout = 90_000 }) {
  Object.assign(process.env, sandbox.aws.env);
  const killed = new AbortController();
  const { signal } = killed;
  setMaxListeners(0, signal);
  const transport = new Transport(
    async () => connectionFor({ server: proxies.cluster.url, token, ca: sandbox.plane.ca }, 3_600_000),
    silenceLimit,
  );
  const log = [];
  const ports = {
    config: { ...parseConfig(config), timings: timingsInForce() },
    kube: new Kube(transport, signal),
    aws: lazyAws({ endpoint: proxies.aws.url, requestTimeout: silenceLimit }),
    signal,
    report: ({ text }) => log.push(`${new Date().toISOString().slice(14, 21)} ${text}`),
  };
  const run = (work, options = {}) => {
    const limits = { until: Date.now() + timeout, patience: 90_000 };
    return observing(ports, (observer) => work(observer, dispatchHere(ports, observer, limits, options), limits)).catch(
      errorReport,
    );
  };
  return {
    log,
    handle: (event) =>
      run(async (observer, dispatch) =>
        reportOf({ results: await new Intake(ports, observer).handle(parseEvents(event), dispatch) }),
      ),
    roll: (request, exec) =>
      run((observer, _, limits) => requestRoll(ports, observer, request, { ...hostHere(ports, limits), exec })),
    sweep: () => run((observer, dispatch, { until }) => sweepHere(ports, observer, until, dispatch), { isSweep: true }),
    kill() {
      killed.abort();
      return transport.close();
    },
  };
}
