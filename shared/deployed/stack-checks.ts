import { messageOf } from '../errors.js';
import type { Check } from '../model/check.js';
import { type CheckResult, failed, ok, runCheck, skipped, warning } from '../setup/checks/check.js';
import { SECOND } from '../time.js';
import type { FunctionPorts } from './function-ports.js';
import { runTrial } from './trial.js';

/** With a lower quota, the steps of a wave of Spot warnings may have to take turns. */
const AMPLE_CONCURRENCY = 100;
const KEY_POLICY =
  "Its key policy must allow kms:Decrypt and kms:GenerateDataKey* to cloudwatch.amazonaws.com, and the stack needs the key's ARN as topicKeyArn.";

/** Checks for mistakes in the deployment that AWS itself never reports. */
export async function checkStack(ports: FunctionPorts): Promise<Check[]> {
  const unlessUnreachable = (find: () => Promise<CheckResult>) => (): Promise<CheckResult> =>
    find().catch((error: unknown) =>
      warning(
        `it cannot be checked: ${messageOf(error)}`,
        'Give the function a way to that service, or check it by hand.',
      ),
    );
  const checks = await Promise.all([
    runTrial(ports),
    runCheck(
      'event bus',
      unlessUnreachable(() => checkBus(ports)),
    ),
    runCheck(
      'topic',
      unlessUnreachable(() => checkTopic(ports)),
    ),
    runCheck('concurrency', unlessUnreachable(checkConcurrency)),
  ]);
  return checks.flat();
}

async function checkBus({ bus, signal }: FunctionPorts): Promise<CheckResult> {
  return (await bus.exists(signal))
    ? ok(bus.name)
    : failed(
        `${bus.name} does not exist, so the sweep's findings and all outcomes are lost`,
        'Create it, or correct eventBusName and deploy.',
      );
}

async function checkTopic({ topicArn: arn, executions }: FunctionPorts): Promise<CheckResult> {
  if (!arn) return skipped('there is none');
  // A stack that names no account and region is synthesized without knowing them.
  const [, , , region, account = ''] = executions.stateMachineArn.split(':');
  if (!arn.includes(`:sns:${region}:`))
    return failed(`${arn} is in another region, where alarms cannot publish`, `Use a topic in ${region}.`);
  const { admitsAlarms, key } = await (await import('../aws/topic.js')).readTopicAccess(arn, account);
  const needed = `It must allow sns:Publish to cloudwatch.amazonaws.com for the account ${account}, and not deny it.`;
  if (admitsAlarms === 'no') return failed(`the policy of ${arn} does not let alarms publish`, needed);
  if (key?.endsWith('alias/aws/sns'))
    return failed(
      `${arn} is encrypted with AWS's own key, which alarms cannot use`,
      `Give it a key of your own. ${KEY_POLICY}`,
    );
  if (admitsAlarms === 'unknown')
    return warning(
      `it cannot be told whether the policy of ${arn} lets alarms publish`,
      `Read the policy. ${needed}${key ? ` ${KEY_POLICY}` : ''}`,
    );
  return key ? warning(`${arn} is encrypted with ${key}, whose policy is not checked`, KEY_POLICY) : ok(arn);
}

async function checkConcurrency(): Promise<CheckResult> {
  // A cold function is busy with the other checks meanwhile, and that must not look like a missing route.
  const limit = await (await import('../aws/account.js')).readConcurrency(10 * SECOND);
  if (limit === undefined) return skipped('Lambda does not say');
  const detail = `the account may run ${limit} functions at once`;
  return limit >= AMPLE_CONCURRENCY
    ? ok(detail)
    : warning(
        `${detail}, so in a wave of drains each act can come seconds late`,
        "Ask Service Quotas to raise Lambda's concurrent executions.",
      );
}
