import { readFileSync } from 'node:fs';
import { aws_kms as kms, Stack, aws_sns as sns } from 'aws-cdk-lib';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import { expect, it } from 'vitest';
import { Drainward } from '../../infra/index.js';
import { addStacks } from '../../infra/stacks.js';
import { resourcesOf } from '../../sandbox/deployment/template.js';
import { TOPIC } from '../support/stack.js';
import { useApps } from '../support/synth.js';

const newApp = useApps();
const released = JSON.parse(readFileSync(new URL('../fixtures/released-stacks.json', import.meta.url), 'utf8'));
const KEY = 'arn:aws:kms:us-east-1:123456789012:key/1234';
const BOUNDARY = 'arn:aws:iam::123456789012:policy/boundary';
const COMPANY = { memoryMb: 1024, logRetentionDays: 400, permissionsBoundaryArn: BOUNDARY, tags: { team: 'platform' } };

function templatesOf(clusters) {
  const app = newApp();
  addStacks(app, clusters);
  return app.synth().stacks.map(({ template }) => template);
}
const all = (template, type) => resourcesOf(template, `AWS::${type}`).map(({ properties }) => properties);

/** By CloudFormation's reference, a change to any of these replaces the resource. */
const REPLACING = {
  'AWS::AutoScaling::LifecycleHook': ['AutoScalingGroupName', 'LifecycleHookName'],
  'AWS::CloudWatch::Alarm': ['AlarmName'],
  'AWS::CloudWatch::Dashboard': ['DashboardName'],
  'AWS::EC2::SecurityGroup': ['GroupDescription', 'GroupName', 'VpcId'],
  'AWS::EKS::AccessEntry': ['ClusterName', 'PrincipalArn', 'Type'],
  'AWS::Events::Rule': ['Name', 'EventBusName'],
  'AWS::IAM::Policy': [],
  'AWS::IAM::Role': ['RoleName', 'Path'],
  'AWS::Lambda::EventInvokeConfig': ['FunctionName', 'Qualifier'],
  'AWS::Lambda::Function': ['FunctionName', 'PackageType'],
  'AWS::Lambda::Permission': ['Action', 'FunctionName', 'Principal', 'SourceArn', 'SourceAccount'],
  'AWS::Logs::LogGroup': ['LogGroupName', 'LogGroupClass'],
  'AWS::SQS::Queue': ['QueueName', 'FifoQueue'],
  'AWS::SQS::QueuePolicy': [],
  'AWS::StepFunctions::StateMachine': ['StateMachineName', 'StateMachineType'],
};
const identities = ({ Resources }) =>
  Object.fromEntries(
    Object.entries(Resources).map(([id, { Type, Properties }]) => [
      id,
      [Type, ...REPLACING[Type].map((name) => Properties?.[name] ?? null)],
    ]),
  );

it.each([
  ['the same keys', {}],
  ["a company's keys", COMPANY],
])('updates the released stacks to %s without replacing or removing a resource', (_, keys) => {
  const templates = templatesOf(released.clusters.map((cluster) => ({ ...cluster, ...keys })));
  expect(templates.map(identities)).toMatchObject(released.templates.map(identities));
});

it("fits a company's account", () => {
  const keys = { ...COMPANY, secretKeyArn: KEY, topicArn: TOPIC, topicKeyArn: KEY, dashboard: false };
  const [template] = templatesOf([{ clusterName: 'prod', ...keys }]);
  const values = (type, name) =>
    [...new Set(all(template, type).map((properties) => JSON.stringify(properties[name])))].map((it) => JSON.parse(it));
  expect(values('Lambda::Function', 'MemorySize')).toEqual([1024]);
  expect(values('Logs::LogGroup', 'RetentionInDays')).toEqual([400]);
  expect(values('IAM::Role', 'PermissionsBoundary')).toEqual([BOUNDARY]);
  for (const type of [
    'IAM::Role',
    'Lambda::Function',
    'Logs::LogGroup',
    'SQS::Queue',
    'StepFunctions::StateMachine',
    'CloudWatch::Alarm',
  ])
    expect(values(type, 'Tags'), type).toEqual([[{ Key: 'team', Value: 'platform' }]]);
  expect(all(template, 'CloudWatch::Dashboard')).toEqual([]);
  expect([values('CloudWatch::Alarm', 'AlarmActions'), values('CloudWatch::Alarm', 'OKActions')]).toEqual([
    [[TOPIC]],
    [[TOPIC]],
  ]);
  const onKey = all(template, 'IAM::Policy').flatMap(({ PolicyDocument }) =>
    PolicyDocument.Statement.filter(({ Resource }) => Resource === KEY),
  );
  expect(onKey.map(({ Action }) => String(Action)).sort()).toEqual([
    ...Array(3).fill('kms:Decrypt'),
    'kms:Decrypt,kms:GenerateDataKey*',
  ]);
});

it('lets alarms through the policy and the key of a topic of the same app, and never replaces the default policy', () => {
  const grantsFor = (props) => {
    const app = newApp();
    const stack = new Stack(app, 'Stack');
    new Drainward(stack, 'Drainward', { clusterName: 'prod', topic: new sns.Topic(stack, 'Topic', props(stack)) });
    const [{ template }] = app.synth().stacks;
    const policies = [
      ...all(template, 'SNS::TopicPolicy').map((it) => it.PolicyDocument),
      ...all(template, 'KMS::Key').map((it) => it.KeyPolicy),
    ];
    return policies.map(({ Statement }) =>
      Statement.filter(({ Principal }) => Principal.Service === 'cloudwatch.amazonaws.com').map(({ Action }) =>
        String(Action),
      ),
    );
  };
  expect(grantsFor(() => ({}))).toEqual([]);
  expect(grantsFor((stack) => ({ enforceSSL: true, masterKey: new kms.Key(stack, 'Key') }))).toEqual([
    ['sns:Publish'],
    ['kms:Decrypt,kms:GenerateDataKey*'],
  ]);
});

it("warns at synthesis of a topic's key that it cannot grant on", () => {
  const [stack] = addStacks(newApp(), [{ clusterName: 'prod', topicArn: TOPIC, topicKeyArn: KEY }]);
  expect(Annotations.fromStack(stack).findWarning('*', Match.stringLikeRegexp('no alarm is delivered'))).toHaveLength(
    1,
  );
});

it.each([
  [{ memoryMb: 64 }, 'memoryMb must be at least 256'],
  [{ logRetentionDays: 100 }, 'logRetentionDays must be 1 or 3'],
  [{ secretKeyArn: 'alias/own' }, "secretKeyArn must be a key's ARN"],
  [{ topicFormat: 'chat' }, 'need a topic'],
  [{ eks: { endpoint: 'https://eks.example' } }, 'eks must have both'],
  [{ nodeSelector: 'pool in (a' }, 'nodeSelector must be a label selector'],
  [{ causes: { sopt: 'ignore' } }, 'Did you mean "spot"?'],
])('refuses %j', (props, message) => {
  expect(() => new Drainward(new Stack(newApp()), 'Drainward', { clusterName: 'prod', ...props })).toThrow(message);
});
