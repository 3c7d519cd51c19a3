import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { aws_ec2 as ec2, Stack, Validations } from 'aws-cdk-lib';
import { AwsSolutionsChecks } from 'cdk-nag';
import { describe, expect, it } from 'vitest';
import { Drainward } from '../../infra/index.js';
import { addStacks } from '../../infra/stacks.js';
import * as events from '../../sandbox/aws/events.js';
import { matches } from '../../sandbox/deployment/pattern.js';
import { resourcesOf } from '../../sandbox/deployment/template.js';
import { findCfnLint } from '../../sandbox/programs/index.js';
import { parseClusters } from '../../shared/config/clusters.js';
import { readDocument } from '../../shared/config/load.js';
import { STEPS_PER_EXECUTION } from '../../shared/deployed/pure/pacing.js';
import { parseEvents } from '../../shared/events/parse.js';
import { hintEvent } from '../../shared/events/types.js';
import { leadsSomewhere } from '../support/manual.js';
import { LACKS_CONDA, useApps } from '../support/synth.js';

const newApp = useApps();
const app = newApp();
addStacks(app, parseClusters(await readDocument('infra/clusters.example.yaml'), 'the example'));
// A finding makes the synth throw.
Validations.of(app).addPlugins(new AwsSolutionsChecks(app));
const { stacks } = app.synth();
const [openshift, eks] = ['prod-x7k2p', 'batch'].map(
  (name) => stacks.find(({ stackName }) => stackName.includes(name)).template,
);

const all = (template, type) => resourcesOf(template, `AWS::${type}`).map(({ properties }) => properties);
const statements = (template) => all(template, 'IAM::Policy').flatMap(({ PolicyDocument }) => PolicyDocument.Statement);

it.skipIf(LACKS_CONDA)(
  'passes cfn-lint',
  async () => {
    const { command, args } = await findCfnLint();
    // W3005 is about dependencies that the CDK itself states twice.
    const files = stacks.map(({ templateFullPath }) => templateFullPath);
    const run = await promisify(execFile)(command, [...args, '--ignore-checks', 'W3005', '--', ...files]).catch(
      (error) => error,
    );
    expect([run.code, run.stdout]).toEqual([undefined, '']);
  },
  300_000,
);

it('is judged by cdk-nag, which can fail', () => {
  const other = newApp();
  const stack = new Stack(other, 'Stack');
  new ec2.SecurityGroup(stack, 'Open', { vpc: new ec2.Vpc(stack, 'Vpc') }).addIngressRule(
    ec2.Peer.anyIpv4(),
    ec2.Port.allTraffic(),
  );
  Validations.of(other).addPlugins(new AwsSolutionsChecks(other));
  expect(() => other.synth()).toThrow();
  process.exitCode = 0;
});

it('runs on Node.js 24 and arm64, with names that two clusters do not share', () => {
  const named = (template) => [
    ...all(template, 'Lambda::Function').map((it) => it.FunctionName),
    all(template, 'StepFunctions::StateMachine')[0].StateMachineName,
  ];
  expect(all(eks, 'Lambda::Function')).toMatchObject(
    Array(3).fill({ Runtime: 'nodejs24.x', Architectures: ['arm64'] }),
  );
  expect(new Set([...named(eks), ...named(openshift)]).size).toBe(8);
});

it("allows no wildcard action, no other call on every resource, and ends nothing without the cluster's tag", () => {
  const allowed = [openshift, eks].flatMap(statements).filter(({ Effect }) => Effect === 'Allow');
  const actionsOf = (some) => some.flatMap(({ Action }) => Action);
  expect(actionsOf(allowed).filter((action) => action.includes('*'))).toEqual([]);
  expect(
    actionsOf(allowed.filter(({ Resource }) => Resource === '*')).filter(
      (action) => !/:Describe|:GetAccountSettings|NetworkInterface|PrivateIpAddresses/.test(action),
    ),
  ).toEqual([]);
  const ending = allowed.filter(({ Action }) => /Terminate|LifecycleAction/.test(String(Action)));
  expect(ending.map(({ Condition }) => JSON.stringify(Condition))).toEqual(
    Array(8).fill(expect.stringMatching(/ResourceTag\/kubernetes.io\/cluster\/(batch|prod-x7k2p)/)),
  );
  expect(
    [openshift, eks].flatMap((template) => all(template, 'IAM::Role')).flatMap((role) => role.ManagedPolicyArns ?? []),
  ).toEqual([]);
});

it("grants stopping and the balancers' reads only with their keys, and stopping only on the cluster's instances", () => {
  const keyed = newApp();
  addStacks(keyed, [{ clusterName: 'prod', fenceAfter: '10m', waitForLoadBalancers: true }]);
  Validations.of(keyed).addPlugins(new AwsSolutionsChecks(keyed));
  const granting = (template, pattern) => statements(template).filter(({ Action }) => pattern.test(String(Action)));
  const { template } = keyed.synth().stacks[0];

  expect([openshift, eks].flatMap((it) => granting(it, /StopInstances|InstanceTypes|elasticloadbalancing/))).toEqual(
    [],
  );
  expect(granting(template, /StopInstances/).map(({ Condition }) => Condition)).toEqual(
    Array(2).fill({ StringEquals: { 'aws:ResourceTag/kubernetes.io/cluster/prod': 'owned' } }),
  );
  expect(granting(template, /elasticloadbalancing/)).toHaveLength(1);
  expect(granting(template, /elasticloadbalancing:(?!Describe)/)).toEqual([]);
});

it('gives EKS access entries and no secret, a hook, and keeps its functions in the VPC active', () => {
  expect(all(eks, 'EKS::AccessEntry')).toMatchObject(
    Array(3).fill({ ClusterName: 'batch', KubernetesGroups: ['drainward'] }),
  );
  expect(JSON.stringify(statements(eks))).not.toContain('secretsmanager');
  expect(all(eks, 'AutoScaling::LifecycleHook')).toMatchObject([
    { AutoScalingGroupName: 'batch-workers', LifecycleHookName: 'drainward', DefaultResult: 'CONTINUE' },
  ]);
  expect(all(eks, 'Lambda::Function').map(({ VpcConfig }) => VpcConfig.SubnetIds.length)).toEqual([2, 2, 2]);
  expect(all(eks, 'Events::Rule').find((rule) => rule.ScheduleExpression === 'rate(1 day)').Targets).toHaveLength(2);
});

it('loses nothing in silence', () => {
  const targets = all(openshift, 'Events::Rule').flatMap(({ Targets }) => Targets);
  expect(targets.filter((target) => !target.DeadLetterConfig)).toEqual([]);
  expect(
    all(openshift, 'Lambda::EventInvokeConfig').filter((config) => config.DestinationConfig.OnFailure),
  ).toHaveLength(3);
  expect(all(openshift, 'CloudWatch::Alarm').map(({ AlarmActions }) => AlarmActions.length)).toEqual(Array(6).fill(1));
  expect(all(openshift, 'CloudWatch::Alarm').find(({ MetricName }) => MetricName === 'Sweeps').TreatMissingData).toBe(
    'breaching',
  );
  const { States } = JSON.parse(all(openshift, 'StepFunctions::StateMachine')[0].DefinitionString);
  expect(States.Step.Retry).toMatchObject([
    { ErrorEquals: ['Lambda.TooManyRequestsException'], MaxDelaySeconds: 3 },
    { ErrorEquals: ['States.ALL'], IntervalSeconds: 1 },
  ]);
  const eventsPerLoop = Object.values(States)
    .filter(({ End }) => !End)
    .reduce((sum, { Type }) => sum + ({ Task: 5, Choice: 2, Wait: 2 }[Type] ?? 0), 0);
  expect(STEPS_PER_EXECUTION * eventsPerLoop).toBeLessThan(15_000);
  expect(Object.values(openshift.Outputs).map(({ Value }) => Value)).toContainEqual(
    expect.stringContaining('aws lambda invoke --function-name drainward-prod-x7k2p-intake'),
  );
});

it('names every wrong prop in one error', () => {
  const props = {
    clusterName: 'a b',
    maxDrainTime: 90,
    stuckAftr: '5m',
    vpc: 'vpc-1',
    secretName: 's',
    eks: { endpoint: 'http://x', certificateAuthority: 'YQ==' },
  };
  expect(() => new Drainward(new Stack(newApp(), 'Stack'), 'Drainward', props)).toThrowErrorMatchingInlineSnapshot(`
    [BadInput: Cannot use Drainward's props:
      clusterName must be up to 100 letters, digits, dots, dashes and underscores (it is "a b")
      maxDrainTime must be a duration such as 90s, 5m or 1h30m, up to 365d (it is 90)
      eks.endpoint must be an https URL (it is "http://x")
      vpc must be an IVpc (it is "vpc-1")
      unknown key "stuckAftr". Did you mean "stuckAfter"?
      eks and secretName are two ways into the cluster: give one]
  `);
});

describe('the rules', () => {
  const id = 'i-0123456789abcdef0';
  const startTime = new Date();
  const hint = (cause, cluster) => {
    const { source, type, detail } = hintEvent({ cause, occurrence: '1', instanceId: id }, cluster);
    return events.envelope(source, type, detail);
  };
  const takers = (template, event) =>
    all(template, 'Events::Rule').filter(
      ({ EventPattern, Targets }) => EventPattern && Targets[0].Arn.endsWith('intake') && matches(EventPattern, event),
    );
  const wanted = {
    hook: events.lifecycleEvent({ instanceId: id }),
    'warm pool': events.lifecycleEvent({ instanceId: id, destination: 'WarmPool' }),
    terminated: events.terminateSuccessfulEvent(id),
    spot: events.spotWarningEvent(id, { action: 'hibernate' }),
    reservation: events.capacityReservationEvent(id),
    rebalance: events.rebalanceEvent(id),
    stopped: events.stateChangeEvent(id, 'stopped'),
    started: events.stateChangeEvent(id, 'pending'),
    maintenance: events.healthEvent([id], { startTime }),
    cancellation: events.healthEvent([id], { startTime, statusCode: 'closed' }),
    autoscaler: hint('autoscaler', 'batch'),
    'stuck Machine': hint('stuck-machine', 'batch'),
    'unfinished work': hint('hook', 'batch'),
  };
  const unwanted = {
    "another owner's hook": events.lifecycleEvent({ instanceId: id, hook: 'Terminate-LC-Hook' }),
    'a launch hook': { ...wanted.hook, 'detail-type': 'EC2 Instance-launch Lifecycle Action' },
    'a failed termination': { ...wanted.terminated, 'detail-type': 'EC2 Instance Terminate Unsuccessful' },
    'a forged Spot warning': { ...wanted.spot, source: 'drainward.sweep' },
    'a forged recommendation': { ...wanted.rebalance, source: 'ec2' },
    'a Capacity Block': events.capacityBlockEvent(startTime),
    'a state that proves nothing': events.stateChangeEvent(id, 'stopping'),
    "another region's backup": events.healthEvent([id], { startTime, eventRegion: 'us-west-2' }),
    "another service's maintenance": events.healthEvent([id], { startTime, service: 'RDS' }),
    'a Health issue': events.healthEvent([id], { startTime, category: 'issue' }),
    "another cluster's sweep": hint('autoscaler', 'prod-x7k2p'),
    'our own outcome': events.envelope('drainward.outcome', 'Remediation Started', { cluster: 'batch' }),
  };

  it.each(Object.entries(wanted))('take %s once, and the parser reads it', (_, event) => {
    expect(takers(eks, event)).toHaveLength(1);
    expect(parseEvents(event)[0].kind).not.toBe('ignored');
  });

  it.each(Object.entries(unwanted))('leave %s', (_, event) => {
    expect(takers(eks, event)).toEqual([]);
  });

  it('leave a rebalance recommendation unless it is to be drained', () => {
    expect(takers(openshift, wanted.rebalance)).toEqual([]);
  });
});

it('points each alarm to a section of its own in the manual', () => {
  const links = all(openshift, 'CloudWatch::Alarm').map(
    ({ AlarmDescription }) => /docs\S+#\w+/.exec(AlarmDescription)[0],
  );
  expect(new Set(links).size).toBe(6);
  expect(links.filter((link) => !leadsSomewhere(link))).toEqual([]);
});
