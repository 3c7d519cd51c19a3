import { Validations } from 'aws-cdk-lib';
import type { Construct } from 'constructs';

const REASONS = {
  L1: 'Node.js 24 is the runtime that the bundles are tested on.',
  SF1: "The step function logs every input and result; the state machine's log would repeat them.",
  SF2: 'An execution calls one function in a loop, so a trace would show nothing that its history does not.',
  IAM5:
    "No action has a wildcard. Describe calls, the account's quota and network interfaces take no resource; instances and groups are " +
    "limited by the cluster's tag; executions and versions are those of this stack's own state machine and function.",
};

/**
 * Explains each cdk-nag finding, so that an app that runs cdk-nag still synthesizes. Acknowledging IAM5 silences it for
 * every policy, so the construct's tests check the wildcards instead.
 */
export function acknowledgeFindings(scope: Construct, deadLetters: Construct): void {
  for (const [rule, reason] of Object.entries(REASONS))
    Validations.of(scope).acknowledge({ id: `AwsSolutions-${rule}`, reason });
  Validations.of(deadLetters).acknowledge({ id: 'AwsSolutions-SQS3', reason: 'This is the dead-letter queue.' });
}
