import { lazyAws } from '../shared/aws/index.js';
import type { ClusterEntry } from '../shared/config/clusters.js';
import { DURATION_FORMAT, parseDuration } from '../shared/config/duration.js';
import { loadSettings, type Settings } from '../shared/config/load.js';
import { timingsFrom } from '../shared/config/timings.js';
import { BadInput } from '../shared/errors.js';
import { Kube } from '../shared/kubernetes/client.js';
import { connectByKubeconfig } from '../shared/kubernetes/kubeconfig/connect.js';
import { Transport } from '../shared/kubernetes/transport.js';
import { whoAmI } from '../shared/kubernetes/whoami.js';
import type { Unstored } from '../shared/model/unstored.js';
import type { Ports } from '../shared/observe/ports.js';
import { quoted } from '../shared/printable.js';
import type { Limits } from '../shared/reconcile/waiter.js';
import { MINUTE, SECOND } from '../shared/time.js';
import { abortAfter } from '../shared/wait.js';
import { reachOf } from './command-lines.js';
import type { Display } from './output/display.js';
import type { Call } from './program.js';

/** A command that is not listed here waits until it is done, as kubectl does. */
const DEFAULT_TIMEOUTS: Record<string, number> = { sweep: MINUTE, undo: MINUTE };
/** Requests that are under way at the timeout may take this much longer. */
const WIND_DOWN = 5 * SECOND;
const PATIENCE = 2 * MINUTE;

export interface Session extends Call {
  readonly entry?: ClusterEntry;
  readonly ports: Ports;
  readonly limits: Limits;
  readonly display: Display;
  /** The accounts that are still to be written to the history when the command has done its work. */
  readonly unstored: readonly Unstored[];
}

export function durationOption(flag: string, text: string | undefined): number | undefined {
  const duration = text === undefined ? undefined : parseDuration(text);
  if (text !== undefined && duration === undefined)
    throw new BadInput(`${flag} must be ${DURATION_FORMAT} (it is ${quoted(text)}).`);
  return duration;
}

/** Checks the options and the configuration. It makes no request, so bad input fails before anything is changed. */
export async function openSession(call: Call, display: Display): Promise<Session> {
  return sessionFor(call, display, await loadSettings(call.options.config, call.options));
}

export function sessionFor(call: Call, display: Display, { entry, config: keys }: Settings): Session {
  const { command } = call;
  const options = {
    ...call.options,
    context: call.options.context ?? (call.options.remote ? undefined : entry?.context),
  };
  const timeout = durationOption('--timeout', options.timeout) ?? DEFAULT_TIMEOUTS[command] ?? Number.POSITIVE_INFINITY;
  const config = {
    ...keys,
    timings: timingsFrom(process.env),
    reach: reachOf(options),
  };
  // A roll lets a running `--exec` command finish after the timeout, and still needs the cluster to record that.
  const cutOff = command === 'roll' ? Number.POSITIVE_INFINITY : timeout;
  const unstored: Unstored[] = [];
  const kube = new Kube(
    new Transport(() => connectByKubeconfig(options, config.clusterName)),
    abortAfter(cutOff + WIND_DOWN),
  );
  const ports: Ports = {
    config,
    kube,
    whoAsks: async () => (await whoAmI(kube)) ?? process.env.USER,
    aws: lazyAws({ region: entry?.region }),
    signal: abortAfter(cutOff + 2 * WIND_DOWN),
    report: (progress) => display.report(progress),
    show: display.show?.bind(display),
    storeLater: async (each) => void unstored.push(each),
  };
  return {
    ...call,
    options,
    entry,
    ports,
    display,
    unstored,
    limits: { until: Date.now() + timeout, patience: PATIENCE },
  };
}
