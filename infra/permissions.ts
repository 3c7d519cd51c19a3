import { ArnFormat, aws_iam as iam, type Stack } from 'aws-cdk-lib';
import { deployedName } from '../shared/deployed-names.js';
import { clusterTag, SOURCES } from '../shared/names.js';

export type FunctionName = 'intake' | 'step' | 'sweep';

export interface Reach {
  readonly clusterName: string;
  readonly busArn: string;
  /** This is unset on EKS, where the functions need no secret. */
  readonly secretName?: string;
  readonly secretKeyArn?: string;
  readonly topicArn?: string;
  readonly isInVpc: boolean;
  readonly fences: boolean;
  readonly reboots: boolean;
  readonly replaces: boolean;
  readonly reschedules: boolean;
  readonly readsBalancers: boolean;
}

const NETWORK_INTERFACE_ACTIONS = [
  'ec2:CreateNetworkInterface',
  'ec2:DescribeNetworkInterfaces',
  'ec2:DescribeSubnets',
  'ec2:DeleteNetworkInterface',
  'ec2:AssignPrivateIpAddresses',
  'ec2:UnassignPrivateIpAddresses',
];

const RESIZING_ACTIONS = ['LaunchInstances', 'SetDesiredCapacity', 'TerminateInstanceInAutoScalingGroup'].map(
  (call) => `autoscaling:${call}`,
);
const OWNER_READS = [
  'autoscaling:DescribeInstanceRefreshes',
  'autoscaling:DescribeScalingActivities',
  'ec2:DescribeLaunchTemplates',
];

const BALANCER_ACTIONS = ['TargetGroups', 'TargetHealth', 'Tags', 'LoadBalancers', 'InstanceHealth'].map(
  (what) => `elasticloadbalancing:Describe${what}`,
);

/**
 * Builds the ARN from the name, because a reference would make the state machine and its function depend on each other.
 */
export function stateMachineArn(stack: Stack, clusterName: string): string {
  return colonArn(stack, 'states', 'stateMachine', deployedName(clusterName, 'remediation'));
}

function colonArn(stack: Stack, service: string, resource: string, resourceName: string): string {
  return stack.formatArn({ service, resource, resourceName, arnFormat: ArnFormat.COLON_RESOURCE_NAME });
}

/** Lists everything that a function may do in AWS, apart from writing to its log and to the dead-letter queue. */
export function statementsFor(name: FunctionName, stack: Stack, reach: Reach): iam.PolicyStatement[] {
  const { clusterName, busArn, secretName, secretKeyArn, topicArn, isInVpc } = reach;
  const { fences, reboots, replaces, reschedules, readsBalancers } = reach;
  const rolls = reboots || replaces;
  const tag = clusterTag(clusterName);
  const ownInstances = {
    resources: [stack.formatArn({ service: 'ec2', resource: 'instance', resourceName: '*' })],
    conditions: { StringEquals: { [`aws:ResourceTag/${tag}`]: 'owned' } },
  };
  const acts = name !== 'sweep';
  const statements: (iam.PolicyStatementProps | false)[] = [
    { actions: ['ec2:DescribeInstances', 'autoscaling:DescribeAutoScalingInstances'], resources: ['*'] },
    { actions: ['autoscaling:DescribeLifecycleHooks'], resources: ['*'] },
    acts && { actions: ['autoscaling:DescribeAutoScalingGroups'], resources: ['*'] },
    acts && {
      actions: [
        'autoscaling:RecordLifecycleActionHeartbeat',
        'autoscaling:CompleteLifecycleAction',
        ...(replaces ? RESIZING_ACTIONS : []),
      ],
      resources: [colonArn(stack, 'autoscaling', 'autoScalingGroup', '*:autoScalingGroupName/*')],
      conditions: { Null: { [`autoscaling:ResourceTag/${tag}`]: 'false' } },
    },
    acts && {
      actions: [
        'ec2:TerminateInstances',
        ...(fences ? ['ec2:StopInstances'] : []),
        ...(reboots ? ['ec2:RebootInstances'] : []),
      ],
      ...ownInstances,
    },
    name !== 'step' && { actions: ['ec2:DescribeInstanceStatus'], resources: ['*'] },
    !acts && reschedules && { actions: ['ec2:ModifyInstanceEventStartTime'], ...ownInstances },
    acts && replaces && { actions: OWNER_READS, resources: ['*'] },
    // LaunchInstances makes these calls in its caller's name. The function itself may launch nothing with them.
    acts &&
      replaces && {
        actions: ['ec2:CreateFleet', 'ec2:DescribeLaunchTemplateVersions'],
        resources: ['*'],
        conditions: { 'ForAnyValue:StringEquals': { 'aws:CalledVia': 'autoscaling.amazonaws.com' } },
      },
    fences && { actions: ['ec2:DescribeInstanceTypes'], resources: ['*'] },
    name === 'step' && readsBalancers && { actions: BALANCER_ACTIONS, resources: ['*'] },
    (acts || rolls) && { actions: ['states:StartExecution'], resources: [stateMachineArn(stack, clusterName)] },
    (name !== 'step' || rolls) && {
      actions: ['states:DescribeExecution'],
      resources: [colonArn(stack, 'states', 'execution', `${deployedName(clusterName, 'remediation')}:*`)],
    },
    {
      actions: ['events:PutEvents'],
      resources: [busArn],
      // The key is multivalued, so it needs a set operator. That one would also hold if the key were absent.
      conditions: {
        'ForAllValues:StringEquals': { 'events:source': acts ? SOURCES.outcomes : SOURCES.hints },
        Null: { 'events:source': 'false' },
      },
    },
    secretName !== undefined && {
      actions: ['secretsmanager:GetSecretValue'],
      resources: [colonArn(stack, 'secretsmanager', 'secret', `${secretName}-??????`)],
    },
    secretKeyArn !== undefined && {
      actions: ['kms:Decrypt'],
      resources: [secretKeyArn],
      conditions: { StringEquals: { 'kms:ViaService': `secretsmanager.${stack.region}.amazonaws.com` } },
    },
    secretName === undefined && {
      actions: ['eks:DescribeCluster'],
      resources: [stack.formatArn({ service: 'eks', resource: 'cluster', resourceName: clusterName })],
    },
    name === 'sweep' && { actions: ['states:ListExecutions'], resources: [stateMachineArn(stack, clusterName)] },
    acts && { actions: ['lambda:GetAccountSettings'], resources: ['*'] },
    name === 'intake' && { actions: ['events:DescribeEventBus'], resources: [busArn] },
    name === 'intake' && topicArn !== undefined && { actions: ['sns:GetTopicAttributes'], resources: [topicArn] },
    isInVpc && { actions: NETWORK_INTERFACE_ACTIONS, resources: ['*'] },
    // Lambda needs these to attach the function. The function's own code must not have them.
    isInVpc && {
      effect: iam.Effect.DENY,
      actions: NETWORK_INTERFACE_ACTIONS,
      resources: ['*'],
      conditions: { Null: { 'lambda:SourceFunctionArn': 'false' } },
    },
  ];
  return statements.filter((props) => props !== false).map((props) => new iam.PolicyStatement(props));
}
