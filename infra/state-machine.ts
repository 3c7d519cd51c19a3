import {
  Duration,
  type aws_lambda as lambda,
  aws_stepfunctions as sfn,
  aws_stepfunctions_tasks as tasks,
} from 'aws-cdk-lib';
import type { Construct } from 'constructs';
import { deployedName } from '../shared/deployed-names.js';

/**
 * Calls the `step` function in a loop, and waits between calls for as long as it says. If the cluster cannot be
 * reached, the function only asks for another wait, so the retries here are for faults of Lambda and for crashes.
 */
export function addStateMachine(
  scope: Construct,
  clusterName: string,
  { step, sweep }: Record<'step' | 'sweep', lambda.IFunction>,
): sfn.StateMachine {
  const task = invoke(scope, 'Step', step);
  // This replaces the CDK's default retry, which does not cover crashes and timeouts.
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
    // A trial run of `doctor` goes on to the sweep, which no function may invoke.
    .when(sfn.Condition.isPresent('$.trial'), invoke(scope, 'TrySweep', sweep))
    .when(sfn.Condition.booleanEquals('$.done', true), new sfn.Succeed(scope, 'Done'))
    .otherwise(wait.next(task));
  return new sfn.StateMachine(scope, 'Remediation', {
    stateMachineName: deployedName(clusterName, 'remediation'),
    definitionBody: sfn.DefinitionBody.fromChainable(task.next(choice)),
  });
}

function invoke(scope: Construct, id: string, lambdaFunction: lambda.IFunction): tasks.LambdaInvoke {
  const task = new tasks.LambdaInvoke(scope, id, {
    lambdaFunction,
    payloadResponseOnly: true,
    retryOnServiceExceptions: false,
  });
  // Lambda throttles when the account's quota is used up. A deadline may be near, so retry quickly and many times.
  task.addRetry({
    errors: ['Lambda.TooManyRequestsException'],
    interval: Duration.seconds(1),
    backoffRate: 1.2,
    maxDelay: Duration.seconds(3),
    maxAttempts: 300,
    jitterStrategy: sfn.JitterType.FULL,
  });
  return task;
}
