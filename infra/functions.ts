import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import {
  Duration,
  aws_lambda_destinations as destinations,
  type aws_ec2 as ec2,
  aws_eks as eks,
  aws_iam as iam,
  aws_lambda as lambda,
  Stack,
  type aws_sqs as sqs,
} from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { configKeysOf } from '../shared/config/clusters.js';
import { mayTreat } from '../shared/config/schema.js';
import { deployedName } from '../shared/deployed-names.js';
import { ACCOUNT, ENVIRONMENT, secretName } from '../shared/names.js';
import { addLogGroup } from './notifications.js';
import { type FunctionName, stateMachineArn, statementsFor } from './permissions.js';
import type { DrainwardProps } from './props.js';

/**
 * A function stops working after 60% of its timeout. These values let one call of `step` outlast a Spot warning's two
 * minutes, and make a sweep end before the next begins.
 */
const TIMEOUT_SECONDS: Record<FunctionName, number> = { intake: 60, step: 240, sweep: 55 };
const MEMORY_MB = 512;

export interface Wiring {
  readonly busArn: string;
  readonly deadLetters: sqs.IQueue;
  readonly securityGroups?: ec2.ISecurityGroup[];
}

/** The bundles are beside the construct in the package, and under `dist` in a clone. */
export function bundleOf(name: FunctionName): string {
  const folders = ['../functions', '../dist/functions'].map((folder) =>
    fileURLToPath(new URL(`${folder}/${name}`, import.meta.url)),
  );
  const found = folders.find((folder) => existsSync(`${folder}/index.mjs`));
  if (!found) throw new Error(`The bundle of the ${name} function is missing. Run npm run build.`);
  return found;
}

export function addFunction(
  parent: Construct,
  name: FunctionName,
  props: DrainwardProps,
  wiring: Wiring,
): lambda.Function {
  const scope = new Construct(parent, name);
  const stack = Stack.of(scope);
  const { clusterName, vpc, vpcSubnets } = props;
  const access = props.eks ? { eks: props.eks } : { secretName: props.secretName ?? secretName(clusterName) };
  const logGroup = addLogGroup(scope, 'Log', props);
  const role = new iam.Role(scope, 'Role', { assumedBy: new iam.ServicePrincipal('lambda.amazonaws.com') });
  const reach = {
    clusterName,
    busArn: wiring.busArn,
    secretName: access.secretName,
    secretKeyArn: props.secretKeyArn,
    topicArn: props.topic?.topicArn,
    isInVpc: vpc !== undefined,
    fences: (props.fenceAfter ?? 'never') !== 'never',
    reboots: mayTreat('reboot', props),
    replaces: mayTreat('replace', props),
    reschedules: props.rescheduleMaintenance === true,
    readsBalancers: props.waitForLoadBalancers === true,
  };
  for (const statement of statementsFor(name, stack, reach)) role.addToPolicy(statement);
  logGroup.grantWrite(role);
  // An access entry stops working when its role is recreated. In this stack, the two are replaced together.
  if (props.eks)
    new eks.CfnAccessEntry(scope, 'Access', {
      clusterName,
      principalArn: role.roleArn,
      kubernetesGroups: [ACCOUNT.group],
    });

  return new lambda.Function(scope, 'Function', {
    functionName: deployedName(clusterName, name),
    description: `drainward's ${name} for ${clusterName}`,
    runtime: lambda.Runtime.NODEJS_24_X,
    architecture: lambda.Architecture.ARM_64,
    code: lambda.Code.fromAsset(bundleOf(name)),
    handler: 'index.handler',
    memorySize: props.memoryMb ?? MEMORY_MB,
    timeout: Duration.seconds(TIMEOUT_SECONDS[name]),
    role,
    logGroup,
    vpc,
    vpcSubnets,
    securityGroups: wiring.securityGroups,
    onFailure: new destinations.SqsDestination(wiring.deadLetters),
    // A failed sweep is not retried, because the next one starts within a minute.
    retryAttempts: name === 'sweep' ? 0 : 2,
    environment: {
      [ENVIRONMENT.config]: JSON.stringify(configKeysOf(props)),
      [ENVIRONMENT.access]: stack.toJsonString(access),
      [ENVIRONMENT.bus]: wiring.busArn,
      ...(name === 'intake' && props.topic && { [ENVIRONMENT.topic]: props.topic.topicArn }),
      [ENVIRONMENT.stateMachine]: stateMachineArn(stack, clusterName),
    },
  });
}
