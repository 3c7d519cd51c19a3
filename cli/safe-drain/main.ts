#!/usr/bin/env node
import { lazyAws } from '../../shared/aws/index.js';
import { parseConfig } from '../../shared/config/schema.js';
import { timingsFrom } from '../../shared/config/timings.js';
import { messageOf } from '../../shared/errors.js';
import { connectByKubeconfig } from '../../shared/kubernetes/kubeconfig/connect.js';
import { Transport } from '../../shared/kubernetes/transport.js';
import { observing } from '../../shared/observe/observer.js';
import { NotFound, safeDrain } from '../../shared/safe-drain/index.js';
import { LimitedKube } from '../../shared/safe-drain/limited-kube.js';
import type { SafeDrain } from '../../shared/safe-drain/request.js';
import { SECOND } from '../../shared/time.js';
import { abortAfter, within } from '../../shared/wait.js';
import { ignoreClosedOutput, leave, SIGNALS } from '../process.js';
import { HELP, parseFlags } from './flags.js';
import { printer, printLine } from './printer.js';

/** An interrupted drain gets this long to remove its record from the Node, so that no sweep carries it on. */
const CLEAN_UP_WITHIN = 5 * SECOND;

async function main(): Promise<boolean> {
  const invocation = parseFlags(process.argv.slice(2));
  if (!invocation) {
    process.stdout.write(`${HELP}\n`);
    return true;
  }
  const { request, choice, pageSize, requestTimeout } = invocation;
  const { out, err, ...listeners } = printer(request);
  const signal = abortAfter(Number.POSITIVE_INFINITY);
  const kube = new LimitedKube(new Transport(() => connectByKubeconfig(choice), requestTimeout), signal, pageSize);
  // The plugin does not know the cluster's configuration, so it begins no voluntary drain that it finds on a node.
  const config = { ...parseConfig({ maxVoluntaryDrains: 0 }), timings: timingsFrom(process.env) };
  const ports = { config, kube, aws: lazyAws(), signal, ...listeners };

  let cleanUp: (() => Promise<void>) | undefined;
  let interruption: Promise<never> | undefined;
  for (const [name, status] of Object.entries(SIGNALS)) {
    process.once(name, () => {
      const cleaning = cleanUp?.().catch((error: unknown) => err(`error: ${messageOf(error)}`));
      interruption ??= within(CLEAN_UP_WITHIN, Promise.resolve(cleaning)).then(() => leave(status));
    });
  }
  const onInterrupt: SafeDrain['onInterrupt'] = (next) => {
    cleanUp = next;
  };
  const isInterrupted = (): boolean => interruption !== undefined;
  const isDone = await observing(ports, (observer) =>
    safeDrain({ request, ports, out, err, onInterrupt, isInterrupted }, observer),
  );
  return interruption ?? isDone;
}

ignoreClosedOutput();
const isDone = await main().catch((error: unknown) => {
  printLine(process.stderr)(
    `${error instanceof NotFound ? 'Error from server (NotFound)' : 'error'}: ${messageOf(error)}`,
  );
  return false;
});
await leave(isDone ? 0 : 1);
