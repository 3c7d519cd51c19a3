import { AutoScaling } from '@aws-sdk/client-auto-scaling';
import { EC2, paginateDescribeInstances } from '@aws-sdk/client-ec2';
import { ElasticLoadBalancing } from '@aws-sdk/client-elastic-load-balancing';
import { ElasticLoadBalancingV2, paginateDescribeTargetGroups } from '@aws-sdk/client-elastic-load-balancing-v2';
import { EventBridge } from '@aws-sdk/client-eventbridge';
import { Lambda } from '@aws-sdk/client-lambda';
import { SecretsManager } from '@aws-sdk/client-secrets-manager';
import { SFN } from '@aws-sdk/client-sfn';
import { afterAll, beforeEach, describe, expect, it } from 'vitest';
import { targetGroupArn } from '../../sandbox/aws/balancers.js';
import { startAws } from '../../sandbox/aws/index.js';

const aws = await startAws();
Object.assign(process.env, aws.env);
const once = { maxAttempts: 1 };
const ec2 = new EC2(once);
const scaling = new AutoScaling(once);
const bus = new EventBridge(once);
const UNKNOWN = 'i-0000000000000dead';

beforeEach(() => aws.reset());
afterAll(() => aws.stop());

const failure = (promise) => promise.then(() => 'no error').catch((error) => error.name);

describe('EC2', () => {
  it('filters and pages', async () => {
    const ours = [1, 2, 3].map(() => aws.addInstance({ tags: { 'a/<b>': 'owned' } }).id);
    aws.addInstance({ tags: { 'a/<b>': 'owned' }, state: 'stopped' });
    aws.addInstance();
    aws.limits.pageSize = 2;
    const Filters = [
      { Name: 'tag-key', Values: ['a/*'] },
      { Name: 'instance-state-name', Values: ['pending', 'running'] },
    ];

    const pages = [];
    for await (const page of paginateDescribeInstances({ client: ec2 }, { Filters })) {
      pages.push(page.Reservations.flatMap(({ Instances }) => Instances));
    }

    expect(pages.map((page) => page.map(({ InstanceId }) => InstanceId))).toEqual([ours.slice(0, 2), ours.slice(2)]);
    expect(pages[1][0]).toMatchObject({
      State: { Name: 'running' },
      Tags: [{ Key: 'a/<b>', Value: 'owned' }],
      LaunchTime: aws.instance(ours[2]).launchTime,
    });
  });

  it('fails on an unknown id, omits it from a filter, and limits filter values', async () => {
    const byId = (Values) => ec2.describeInstances({ Filters: [{ Name: 'instance-id', Values }] });

    expect(await failure(ec2.describeInstances({ InstanceIds: [UNKNOWN] }))).toBe('InvalidInstanceID.NotFound');
    expect((await byId([UNKNOWN])).Reservations).toEqual([]);
    expect(await failure(byId(Array(201).fill(UNKNOWN)))).toBe('FilterLimitExceeded');
  });

  it('terminates through shutting-down, unless the instance is protected', async () => {
    const { id } = aws.addInstance();
    const guarded = aws.addInstance({ terminationProtection: true });

    expect(await failure(ec2.terminateInstances({ InstanceIds: [id, guarded.id] }))).toBe('OperationNotPermitted');
    const { TerminatingInstances } = await ec2.terminateInstances({ InstanceIds: [id] });

    expect(TerminatingInstances).toMatchObject([{ PreviousState: { Name: 'running' }, CurrentState: { Code: 32 } }]);
    await expect.poll(() => aws.instance(id).state).toBe('terminated');
    expect(aws.calls.at(-1)).toMatchObject({
      outcome: 'ok',
      accessKeyId: 'sandbox',
      targets: [{ id, state: 'running' }],
    });
  });
  it.each([
    [{ spot: 'one-time' }, 'UnsupportedOperation'],
    [{ hasInstanceStoreRoot: true }, 'UnsupportedOperation'],
    [{ stopProtection: true }, 'OperationNotPermitted'],
    [{ state: 'pending' }, 'IncorrectInstanceState'],
  ])('refuses to stop %j, and then stops no other instance of the call', async (options, code) => {
    const [plain, other] = [aws.addInstance({ stopMs: 100 }), aws.addInstance(options)];
    expect(await failure(ec2.stopInstances({ InstanceIds: [plain.id, other.id] }))).toBe(code);
    const { StoppingInstances } = await ec2.stopInstances({ InstanceIds: [plain.id] });
    expect(StoppingInstances).toMatchObject([
      { PreviousState: { Name: 'running' }, CurrentState: { Name: 'stopping' } },
    ]);
    await expect.poll(() => aws.instance(plain.id).state).toBe('stopped');
  });
});

describe('Elastic Load Balancing', () => {
  const [groups, classic] = [new ElasticLoadBalancingV2(once), new ElasticLoadBalancing(once)];
  const addBalancer = (name, changes = {}) =>
    aws.balancers.set(name, { name, isClassic: false, tags: {}, drainMs: 60_000, targets: [], ...changes });
  // The rate limit counts the calls of the last second, whichever test made them.
  beforeEach(() => new Promise((resolve) => setTimeout(resolve, 1000)));

  it('pages, names a missing group, and limits tags to twenty resources', async () => {
    for (const name of ['a', 'b', 'c']) addBalancer(name);
    aws.limits.pageSize = 2;
    const pages = [];
    for await (const { TargetGroups } of paginateDescribeTargetGroups({ client: groups }, {}))
      pages.push(TargetGroups.map(({ TargetGroupName }) => TargetGroupName));
    expect(pages).toEqual([['a', 'b'], ['c']]);
    expect(await failure(groups.describeTargetHealth({ TargetGroupArn: targetGroupArn('d') }))).toMatch(
      /^TargetGroupNotFound/,
    );
    expect(await failure(groups.describeTags({ ResourceArns: Array(21).fill(targetGroupArn('a')) }))).toBe(
      'ValidationError',
    );
  });

  it("drops a draining instance from a classic balancer's list, though it is still in service", async () => {
    const { id } = aws.addInstance();
    addBalancer('old', { isClassic: true, targets: [{ id, port: 80, leftAt: Date.now() }] });
    expect((await classic.describeLoadBalancers({})).LoadBalancerDescriptions[0].Instances).toEqual([]);
    const health = await classic.describeInstanceHealth({ LoadBalancerName: 'old', Instances: [{ InstanceId: id }] });
    expect(health.InstanceStates).toEqual([{ InstanceId: id, State: 'InService' }]);
  });

  it('throttles both generations together', async () => {
    const burst = Array.from({ length: 10 }, () => [
      groups.describeTargetGroups({}),
      classic.describeLoadBalancers({}),
    ]);
    expect(await Promise.all(burst.flat().map(failure))).toContain('Throttling');
  });
});

describe('Auto Scaling', () => {
  it('holds an instance until every hook is completed', async () => {
    aws.addGroup({ name: 'g', tags: { team: 'a' }, hooks: [{ name: 'one', heartbeatTimeout: 300 }, { name: 'two' }] });
    aws.addGroup({ name: 'other' });
    const { id } = aws.addInstance({ group: 'g' });
    const [first] = aws.scaleIn(id);
    const complete = (LifecycleHookName, by) =>
      scaling.completeLifecycleAction({
        AutoScalingGroupName: 'g',
        LifecycleHookName,
        LifecycleActionResult: 'CONTINUE',
        ...by,
      });

    await complete('one', { LifecycleActionToken: first.detail.LifecycleActionToken });

    await expect(complete('one', { InstanceId: id })).rejects.toThrow(
      'No active Lifecycle Action found with instance ID',
    );
    expect(await scaling.describeAutoScalingInstances({ InstanceIds: [id, UNKNOWN] })).toMatchObject({
      AutoScalingInstances: [{ InstanceId: id, AutoScalingGroupName: 'g', LifecycleState: 'Terminating:Wait' }],
    });
    expect(await scaling.describeAutoScalingGroups({ Filters: [{ Name: 'tag:team', Values: ['a'] }] })).toMatchObject({
      AutoScalingGroups: [{ AutoScalingGroupName: 'g', Instances: [{ InstanceId: id }] }],
    });
    expect(await scaling.describeLifecycleHooks({ AutoScalingGroupName: 'g' })).toMatchObject({
      LifecycleHooks: [{ HeartbeatTimeout: 300, GlobalTimeout: 30_000 }, { LifecycleHookName: 'two' }],
    });

    await complete('two', { InstanceId: id });
    await expect.poll(() => aws.instance(id).state).toBe('terminated');
  });

  it('lets a hook with no heartbeat time out', async () => {
    aws.addGroup({ name: 'g', hooks: [{ name: 'one', heartbeatTimeout: 0.01 }] });
    const { id } = aws.addInstance({ group: 'g' });

    aws.scaleIn(id);

    await expect.poll(() => aws.instance(id).state).toBe('terminated');
    expect(aws.expiredHooks).toMatchObject([{ instanceId: id, hook: 'one' }]);
  });
});

describe('the other services', () => {
  const entry = { Source: 'test', DetailType: 'T', Detail: '{"n":1}' };

  it('rejects single events with HTTP 200', async () => {
    aws.failNext('PutEvents', 'partial');

    const { Entries } = await bus.putEvents({ Entries: [entry, { ...entry, Source: 'aws.ec2' }, entry, entry] });

    expect(Entries.map(({ ErrorCode }) => ErrorCode)).toEqual([
      'InternalFailure',
      'NotAuthorizedForSourceException',
      'InternalFailure',
      undefined,
    ]);
    expect(aws.putEvents).toMatchObject([{ source: 'test', detail: { n: 1 } }]);
  });

  it('starts an execution once for a name', async () => {
    const states = new SFN(once);
    const request = { stateMachineArn: aws.addStateMachine('m'), name: 'a', input: '{}' };

    const { executionArn } = await states.startExecution(request);
    await states.startExecution(request);
    aws.executions[0].status = 'FAILED';

    expect(aws.executions).toHaveLength(1);
    expect(await failure(states.startExecution(request))).toBe('ExecutionAlreadyExists');
    expect(await states.describeExecution({ executionArn })).toMatchObject({ status: 'FAILED' });
  });

  it("reports a function's error in a successful reply", async () => {
    aws.addFunction('f', ({ why }) => Promise.reject(new TypeError(why)));

    const reply = await new Lambda(once).invoke({ FunctionName: 'f', Payload: '{"why":"no"}' });

    expect(reply.FunctionError).toBe('Unhandled');
    expect(JSON.parse(reply.Payload.transformToString())).toEqual({ errorType: 'TypeError', errorMessage: 'no' });
  });

  it('keeps secrets', async () => {
    const secrets = new SecretsManager(once);

    expect(await failure(secrets.putSecretValue({ SecretId: 's', SecretString: 'x' }))).toBe(
      'ResourceNotFoundException',
    );
    const { ARN } = await secrets.createSecret({ Name: 's', SecretString: 'old' });
    await secrets.putSecretValue({ SecretId: 's', SecretString: 'new' });

    expect(await secrets.getSecretValue({ SecretId: ARN })).toMatchObject({ SecretString: 'new' });
  });

  it('throttles each service in its own words', async () => {
    aws.failNext('*', 'throttle', 3);

    expect(await failure(ec2.describeInstances({}))).toBe('RequestLimitExceeded');
    expect(await failure(scaling.describeAutoScalingGroups({}))).toBe('Throttling');
    expect(await failure(bus.putEvents({ Entries: [entry] }))).toBe('ThrottlingException');
  });

  it('loses a reply after the effect', async () => {
    aws.failNext('PutEvents', 'lose-reply');

    await expect(bus.putEvents({ Entries: [entry] })).rejects.toThrow('socket hang up');
    expect(aws.putEvents).toHaveLength(1);
  });
});
