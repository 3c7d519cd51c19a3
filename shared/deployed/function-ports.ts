import type { Bus } from '../aws/bus.js';
import type { Executions } from '../aws/executions.js';
import { messageOf } from '../errors.js';
import { type Occasion, type OutcomeType, outcomeEvent } from '../events/outcome.js';
import type { Result } from '../model/result.js';
import { METRICS, type Metric } from '../names.js';
import { type Ports, say } from '../observe/ports.js';

/** The ports that only a deployed function has, and the CLI does not. */
export interface FunctionPorts extends Ports {
  readonly clusterName: string;
  readonly executions: Executions;
  readonly bus: Bus;
  readonly topicArn?: string;
  /**
   * The names of the report-mode announcements that are known to have been made. It lasts while the function stays
   * warm.
   */
  readonly announced: Set<string>;
  /** How many functions the account may run at once, or undefined if Lambda cannot be asked. */
  concurrency(): Promise<number | undefined>;
  measure(metric: Metric, value: number): void;
}

export function occasionOf({ clusterName, executions, kube }: FunctionPorts): Omit<Occasion, 'isOver'> {
  const [, , , region, account] = executions.stateMachineArn.split(':');
  return { cluster: clusterName, site: { account, region }, now: kube.now() };
}

/**
 * Puts an outcome event on the bus. A failure is only counted and logged, because the work does not depend on the
 * event.
 */
export async function announce(
  ports: FunctionPorts,
  stage: OutcomeType,
  result: Result,
  { isOver = false, subject }: Partial<Occasion> = {},
): Promise<void> {
  const { bus, signal } = ports;
  ports.measure(METRICS[stage], 1);
  await bus
    .put([outcomeEvent(stage, result, { ...occasionOf(ports), isOver, subject })], signal)
    .catch((error: unknown) => {
      ports.measure(METRICS.problems, 1);
      say(ports, {
        kind: 'warning',
        subject: result.target,
        text: `the outcome was not announced: ${messageOf(error)}`,
      });
    });
}

export function announceEnd(ports: FunctionPorts, result: Result, subject?: string): Promise<void> {
  return announce(ports, result.outcome === 'failed' ? 'failed' : 'completed', result, { isOver: true, subject });
}
