import type { Bus } from '../../aws/bus.js';
import type { Executions } from '../../aws/executions.js';
import { messageOf } from '../../errors.js';
import { outcomeEvent, type Stage } from '../../events/outcome.js';
import type { Result } from '../../model/result.js';
import { METRICS, type Metric } from '../../names.js';
import { type Ports, say } from '../ports.js';

/** What a function has that the CLI has not. */
export interface Deployment extends Ports {
  readonly clusterName: string;
  readonly executions: Executions;
  readonly bus: Bus;
  measure(metric: Metric, value: number): void;
}

/** The work is in the cluster, so a lost announcement loses none of it. It is counted, and the work goes on. */
export async function announce(deployment: Deployment, stage: Stage, result: Result): Promise<void> {
  const { bus, clusterName, signal } = deployment;
  deployment.measure(METRICS[stage], 1);
  await bus.put([outcomeEvent(stage, result, clusterName)], signal).catch((error: unknown) => {
    deployment.measure(METRICS.problems, 1);
    say(deployment, {
      kind: 'warning',
      subject: result.target,
      text: `the outcome was not announced: ${messageOf(error)}`,
    });
  });
}

export function announceEnd(deployment: Deployment, result: Result): Promise<void> {
  return announce(deployment, result.outcome === 'failed' ? 'failed' : 'completed', result);
}
