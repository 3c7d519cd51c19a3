import {
  Duration,
  type aws_lambda as lambda,
  aws_stepfunctions as sfn,
  aws_stepfunctions_tasks as tasks,
} from 'aws-cdk-lib';
import type { Construct } from 'constructs';
import { deployedName } from '../shared/deployed-names.js';

/** Step, wait, step again. All the logic is in the function, which reports an outage as one more wait. */
export function addStateMachine(scope: Construct, clusterName: string, step: lambda.IFunction): sfn.StateMachine {
  const task = new tasks.LambdaInvoke(scope, 'Step', {
    lambdaFunction: step,
    payloadResponseOnly: true,
    retryOnServiceExceptions: false,
  });
  // When the account has no function free, a deadline may be near, so the step asks again soon and for long.
  task.addRetry({
    errors: ['Lambda.TooManyRequestsException'],
    interval: Duration.seconds(1),
    backoffRate: 1.2,
    maxDelay: Duration.seconds(3),
    maxAttempts: 300,
    jitterStrategy: sfn.JitterType.FULL,
  });
  // The CDK's own retry leaves out crashes and timeouts.
  task.addRetry({
    errors: [sfn.Errors.ALL],
    interval: Duration.seconds(1),
    backoffRate: 2,
    maxDelay: Duration.seconds(20),
    maxAttempts: 20,
    jitterStrategy: sfn.JitterType.FULL,
  });
  const wait = new sfn.Wait(scope, 'Wait', { time: sfn.WaitTime.secondsPath('$.waitSeconds') });
  const choice = new sfn.Choice(scope, 'IsDone')
    .when(sfn.Condition.booleanEquals('$.done', true), new sfn.Succeed(scope, 'Done'))
    .otherwise(wait.next(task));
  return new sfn.StateMachine(scope, 'Remediation', {
    stateMachineName: deployedName(clusterName, 'remediation'),
    definitionBody: sfn.DefinitionBody.fromChainable(task.next(choice)),
  });
}
