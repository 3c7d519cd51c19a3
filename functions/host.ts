import { setMaxListeners } from 'node:events';
import { Logger } from '@aws-lambda-powertools/logger';
import { injectLambdaContext } from '@aws-lambda-powertools/logger/middleware';
import { Metrics, MetricUnit } from '@aws-lambda-powertools/metrics';
import middy from '@middy/core';
import type { Context } from 'aws-lambda';
import * as z from 'zod';
import { Bus } from '../shared/aws/bus.js';
import { connectorFor } from '../shared/aws/cluster-access.js';
import { Executions } from '../shared/aws/executions.js';
import { lazyAws, once } from '../shared/aws/index.js';
import { accessSchema } from '../shared/config/access.js';
import { clusterNameSchema, configSchema, remoteReach } from '../shared/config/schema.js';
import { timingsFrom } from '../shared/config/timings.js';
import type { FunctionPorts } from '../shared/deployed/function-ports.js';
import { handOverForCause } from '../shared/deployed/roll-step.js';
import { jsonOrNothing } from '../shared/input/document.js';
import { validate } from '../shared/input/validate.js';
import { Kube } from '../shared/kubernetes/client.js';
import { Transport } from '../shared/kubernetes/transport.js';
import { ENVIRONMENT, METRIC_NAMESPACE, METRICS } from '../shared/names.js';
import { SECOND } from '../shared/time.js';
import { abortAfter } from '../shared/wait.js';

export type Handler = (payload: unknown, context: Context) => Promise<unknown>;

export interface Invocation {
  readonly ports: FunctionPorts;
  readonly logger: Logger;
  /** When to stop starting work, on this machine's clock. */
  readonly until: number;
}

/**
 * New work starts only within the first share of an invocation's time, and requests to the cluster end with the second.
 * The rest is kept for calls to AWS, such as completing a hook.
 */
const WORK_SHARE = 0.6;
const CLUSTER_SHARE = 0.75;

const json = <T>(schema: z.ZodType<T>): z.ZodType<T> => z.string().transform(jsonOrNothing).pipe(schema);

const environmentSchema = z.object({
  [ENVIRONMENT.config]: json(configSchema.extend({ clusterName: clusterNameSchema })),
  [ENVIRONMENT.access]: json(accessSchema),
  [ENVIRONMENT.bus]: z.string().min(1),
  [ENVIRONMENT.topic]: z.string().optional(),
  [ENVIRONMENT.stateMachine]: z.string().startsWith('arn:'),
});

/** Reads the settings once for each cold start, so that bad ones fail before any node is touched. */
export function lambdaHandler(
  name: string,
  work: (payload: unknown, invocation: Invocation) => Promise<unknown>,
): Handler {
  const settings = validate(environmentSchema, process.env, "the function's environment");
  const { clusterName } = settings[ENVIRONMENT.config];
  const config = {
    ...settings[ENVIRONMENT.config],
    timings: timingsFrom(process.env),
    reach: remoteReach(clusterName),
  };
  const logger = new Logger({ serviceName: `drainward-${name}`, persistentKeys: { cluster: clusterName } });
  const metrics = new Metrics({ namespace: METRIC_NAMESPACE, serviceName: clusterName });
  const transport = new Transport(connectorFor(settings[ENVIRONMENT.access], clusterName, process.env));
  const lasting = {
    config,
    clusterName,
    aws: lazyAws(),
    bus: new Bus(settings[ENVIRONMENT.bus]),
    topicArn: settings[ENVIRONMENT.topic],
    announced: new Set<string>(),
    concurrency: once(async () => (await import('../shared/aws/account.js')).readConcurrency().catch(() => undefined)),
    executions: new Executions(settings[ENVIRONMENT.stateMachine]),
  };
  const flush = (): void => void (metrics.hasStoredMetrics() && metrics.publishStoredMetrics());

  return middy<unknown, unknown>({ timeoutEarlyInMillis: 2 * SECOND })
    .use(injectLambdaContext(logger))
    .use({ after: flush, onError: flush })
    .handler(async (payload, context, { signal }) => {
      // A function in a VPC that is never invoked goes inactive, and then fails its next invocation.
      if (z.object({ keepActive: z.literal(true) }).safeParse(payload).success) return { active: true };
      setMaxListeners(0, signal);
      const time = context.getRemainingTimeInMillis();
      const ports: FunctionPorts = {
        ...lasting,
        signal,
        storeLater: (unstored) => lasting.executions.storeLater(unstored, signal),
        askForRoll: (request) => handOverForCause(ports, request),
        kube: new Kube(transport, abortAfter(Math.floor(time * CLUSTER_SHARE))),
        report: ({ text, at: _, ...fields }) =>
          fields.kind === 'warning' ? logger.warn(text, fields) : logger.info(text, fields),
        measure: (metric, value) =>
          void metrics.addMetric(metric, metric === METRICS.oldest ? MetricUnit.Seconds : MetricUnit.Count, value),
      };
      return work(payload, { ports, logger, until: Date.now() + time * WORK_SHARE });
    });
}
