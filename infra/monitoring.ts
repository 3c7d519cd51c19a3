import {
  aws_cloudwatch as cloudwatch,
  Duration,
  type aws_lambda as lambda,
  type aws_stepfunctions as sfn,
  type aws_sqs as sqs,
} from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { METRIC_NAMESPACE, METRICS, type Metric } from '../shared/names.js';
import type { FunctionName } from './permissions.js';

export interface Watched {
  readonly clusterName: string;
  readonly functions: Record<FunctionName, lambda.IFunction>;
  readonly stateMachine: sfn.IStateMachine;
  readonly deadLetters: sqs.IQueue;
  readonly blockedSeconds: number;
  readonly hasDashboard: boolean;
}

const PERIOD = Duration.minutes(5);

export function addMonitoring(
  parent: Construct,
  watched: Watched,
): { alarms: cloudwatch.Alarm[]; dashboard?: cloudwatch.Dashboard } {
  const scope = new Construct(parent, 'Monitoring');
  const { clusterName, functions, stateMachine, deadLetters, blockedSeconds, hasDashboard } = watched;
  const own = (metricName: Metric, statistic = 'Sum'): cloudwatch.Metric =>
    new cloudwatch.Metric({
      namespace: METRIC_NAMESPACE,
      metricName,
      dimensionsMap: { service: clusterName },
      statistic,
      period: PERIOD,
    });
  const alarm = (
    id: string,
    metric: cloudwatch.IMetric,
    description: string,
    options: Partial<cloudwatch.CreateAlarmOptions> = {},
  ): cloudwatch.Alarm =>
    new cloudwatch.Alarm(scope, id, {
      metric,
      alarmDescription: `drainward on ${clusterName}: ${description} See docs/guides/paged.md#${id.toLowerCase()} in the drainward package.`,
      threshold: 1,
      evaluationPeriods: 1,
      treatMissingData: cloudwatch.TreatMissingData.NOT_BREACHING,
      ...options,
    });

  const oldest = own(METRICS.oldest, 'Maximum');
  const letters = deadLetters.metricApproximateNumberOfMessagesVisible({ period: PERIOD });
  const stopped = alarm(
    'SweepStopped',
    own(METRICS.sweeps),
    'no sweep has finished for ten minutes. Run drainward doctor.',
    {
      comparisonOperator: cloudwatch.ComparisonOperator.LESS_THAN_THRESHOLD,
      evaluationPeriods: 2,
      treatMissingData: cloudwatch.TreatMissingData.BREACHING,
    },
  );
  // No sweep ran before the first deployment, so a new alarm would fire at once.
  const resource = stopped.node.defaultChild as cloudwatch.CfnAlarm;
  resource.warmUpConfiguration = { warmUpPeriodDurationInMinutes: 15 };
  // That property is newer than the schemas of cfn-lint 1.47.
  resource.addMetadata('cfn-lint', { config: { ignore_checks: ['E3002'] } });
  const alarms = [
    alarm(
      'Failed',
      own(METRICS.failed),
      'the work on a node has met an error, and is being tried again. Run drainward doctor.',
    ),
    alarm(
      'ExecutionsFailed',
      stateMachine.metricFailed({ period: PERIOD }),
      'the function that carries out drains keeps crashing. Read the log of the step function.',
    ),
    alarm('Problems', own(METRICS.problems), 'sweeps keep meeting errors. Read the log of the sweep function.', {
      evaluationPeriods: 2,
    }),
    alarm(
      'DeadLetters',
      letters,
      'an event was not handled, and is in the dead-letter queue. Pass it to drainward handle.',
    ),
    alarm('LongBlocked', oldest, 'the work on a node has been waiting for too long. Run drainward status.', {
      threshold: blockedSeconds,
    }),
    stopped,
  ];
  if (!hasDashboard) return { alarms };

  const graph = (title: string, left: cloudwatch.IMetric[]): cloudwatch.IWidget =>
    new cloudwatch.GraphWidget({ title, left, width: 8 });
  const all = Object.values(functions);
  const widgets = [
    [new cloudwatch.AlarmStatusWidget({ title: `drainward on ${clusterName}`, alarms, width: 24, height: 3 })],
    [
      graph(
        'Work on nodes',
        [METRICS.started, METRICS.blocked, METRICS.completed, METRICS.failed].map((name) => own(name)),
      ),
      graph('Age of the oldest unfinished work', [oldest]),
      graph('Sweeps and their problems', [own(METRICS.sweeps), own(METRICS.problems)]),
    ],
    [
      graph(
        'Function errors',
        all.map((each) => each.metricErrors()),
      ),
      graph(
        'Function duration',
        all.map((each) => each.metricDuration({ statistic: 'Maximum' })),
      ),
      graph('Dead letters', [letters]),
    ],
  ];
  return { alarms, dashboard: new cloudwatch.Dashboard(scope, 'Dashboard', { widgets }) };
}
