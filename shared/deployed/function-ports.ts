import type { Bus } from '../aws/bus.js';
import type { Executions } from '../aws/executions.js';
import { messageOf } from '../errors.js';
import { outcomeEvent, type Stage } from '../events/outcome.js';
import type { Result } from '../model/result.js';
import { METRICS, type Metric } from '../names.js';
import { type Ports, say } from '../observe/ports.js';

/** What a function has that the CLI has not. */
export interface FunctionPorts extends Ports {
  readonly clusterName: string;
  readonly executions: Executions;
  readonly bus: Bus;
  readonly topicArn?: string;
  /** The reports that this warm function knows to have been made. */
  readonly announced: Set<string>;
  /** How many functions the account may run at once. Nothing if Lambda cannot be asked. */
  concurrency(): Promise<number | undefined>;
  measure(metric: Metric, value: number): void;
}

/** The work is in the cluster, so a lost announcement loses none of it. It is counted, and the work goes on. */
export async function announce(ports: FunctionPorts, stage: Stage, result: Result): Promise<void> {
  const { bus, clusterName, signal } = ports;
  ports.measure(METRICS[stage], 1);
  await bus.put([outcomeEvent(stage, result, clusterName)], signal).catch((error: unknown) => {
    ports.measure(METRICS.problems, 1);
    say(ports, {
      kind: 'warning',
      subject: result.target,
      text: `the outcome was not announced: ${messageOf(error)}`,
    });
  });
}

export function announceEnd(ports: FunctionPorts, result: Result): Promise<void> {
  return announce(ports, result.outcome === 'failed' ? 'failed' : 'completed', result);
}
