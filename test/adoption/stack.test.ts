import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { spotWarningEvent } from '../../sandbox/aws/events.js';
import { digest } from '../../shared/deployed-names.js';
import { useSandbox } from '../support/sandbox.js';
import { TOPIC, useStacks } from '../support/stack.js';

const world = await useSandbox();
const deploy = await useStacks(world);
const { sandbox, aws, add, nodes, calls, cli } = world;

it('in report mode, tells the log, the bus and the topic what it would have done, once for each occurrence', async () => {
  const stack = deploy({ mode: 'report' });
  const [warned, stopped] = await nodes.addMany(4);
  await add.pod({ name: 'held', on: warned.name });
  await add.budget({ name: 'held', minAvailable: 1 });
  aws.setState(stopped.instanceId, 'stopped');
  const event = spotWarningEvent(warned.instanceId);
  for (let round = 0; round < 3; round++) {
    stack.send(event);
    stack.send(event);
    await stack.tick();
    await stack.settle();
  }

  expect(
    stack
      .outcomes()
      .map(({ cause, outcome }) => `${cause} ${outcome}`)
      .sort(),
  ).toEqual(['dead-instance reported', 'spot reported']);
  expect(stack.logged).toHaveLength(2);
  const overridden = (lines) =>
    lines.filter((line) => line.includes('would have overridden PodDisruptionBudget default/held'));
  expect([overridden(stack.messages).length, overridden(stack.host('step').log).length]).toEqual([1, 1]);
  expect(aws.putEvents.filter(({ source }) => source === 'drainward.sweep')).toHaveLength(1);
});

it('sends only trouble to the topic, as Amazon Q wants it, with the account and the next command', async () => {
  const stack = deploy({}, { topicGets: 'trouble', topicFormat: 'chat' });
  const [calm, troubled, spare] = await nodes.addMany(3);
  const owner = { name: 'app', uid: 'app' };
  await Promise.all([calm, spare].map(({ name }) => add.pod({ name: `app-${name}`, on: name, owner })));
  await add.pod({ name: 'vm', on: troubled.name, grace: 1 });
  const judge = ({ name }) => (name === 'vm' ? { code: 403, message: '``` <!channel> "no"' } : 'allow');
  await sandbox.webhooks.add({ name: 'pods.example.com', on: 'evictions', judge });
  await add.budget({ name: 'vm', minAvailable: 1 });
  for (const { name } of [calm, troubled]) await stack.host('intake').invoke({ action: 'drain', target: name });
  await expect.poll(() => stack.messages, { timeout: 60_000 }).toHaveLength(1);
  await stack.host('intake').invoke({ action: 'drain', target: troubled.name, force: true });
  await stack.settle();

  const [blocked, ...forced] = stack.messages;
  expect(blocked).toMatchObject({
    version: '1.0',
    source: 'custom',
    content: {
      title: `drainward on sandbox: ${troubled.name} is still blocked`,
      description: expect.stringMatching(/^```\n[^`<]*cause: manual[^`<]*pod\/default\/vm was refused[^`<]*\n```$/),
      nextSteps: [`\`drainward status ${troubled.name} --cluster sandbox --remote\``],
    },
  });
  expect(forced.some(({ content }) => content.description.includes('Cost: pod/default/vm was deleted past'))).toBe(
    true,
  );
  expect(stack.messages.filter(({ metadata }) => metadata.threadId.endsWith(calm.name))).toEqual([]);
  expect(stack.logged.map(({ detail }) => detail)).toEqual(stack.outcomes());
  const { json } = await cli(['history', troubled.name, '--remote', '--cluster', 'sandbox', '--json']);
  expect(json.history).toMatchObject([
    {
      blockers: [{ kind: 'budget' }, { kind: 'eviction-refused' }],
      costs: expect.arrayContaining([expect.objectContaining({ kind: 'budget-overridden' })]),
    },
  ]);
});

it('sweeps three hundred open jobs within the rate limits', async () => {
  const stack = deploy();
  const many = await nodes.addMany(302);
  const record = (uid) => ({
    version: 1,
    uid,
    causes: [{ kind: 'manual', occurrence: 'a', state: 'open', since: new Date().toISOString() }],
  });
  for (const { name, uid, instanceId } of many.slice(2)) {
    await world.api.patch('nodes', name, {
      metadata: { annotations: { 'drainward/record': JSON.stringify(record(uid)) } },
    });
    const stateMachineArn = 'arn:aws:states:us-east-1:123456789012:stateMachine:drainward-sandbox-remediation';
    aws.executions.push({ stateMachineArn, name: `${instanceId}-manual-${digest('a')}-2`, status: 'RUNNING' });
  }
  await stack.tick();
  expect([aws.putEvents, calls('DescribeExecution'), calls('ListExecutions').length]).toEqual([[], [], 1]);
});

it('asks for a group with its instances only to find its other leaving nodes', async () => {
  await nodes.addMany(2);
  await cli(['doctor'], { as: 'kubectl' });
  expect(new Set(calls('DescribeAutoScalingGroups').map(({ input }) => input.IncludeInstances))).toEqual(
    new Set(['false']),
  );
});

it('doctor names a missing bus, a topic that alarms cannot use, and a small quota', async () => {
  const stack = deploy({}, { eventBusName: 'operations' });
  await nodes.addMany(2);
  const found = async () => {
    const { checks } = await stack.host('intake').invoke({ action: 'doctor' });
    return checks.slice(-3).map(({ status }) => status);
  };
  expect(await found()).toEqual(['failed', 'ok', 'ok']);
  aws.state.buses.add('operations');
  const tlsOnly = {
    Effect: 'Deny',
    Principal: '*',
    Action: 'sns:Publish',
    Condition: { Bool: { 'aws:SecureTransport': 'false' } },
  };
  const alarms = { Effect: 'Allow', Principal: { Service: 'cloudwatch.amazonaws.com' }, Action: 'sns:Publish' };
  for (const [attributes, status] of [
    [{ Policy: JSON.stringify({ Statement: tlsOnly }) }, 'failed'],
    [{ Policy: JSON.stringify({ Statement: [tlsOnly, alarms] }) }, 'ok'],
    [
      {
        Policy: JSON.stringify({ Statement: { ...alarms, Condition: { StringEquals: { 'aws:SourceOrgID': 'o-1' } } } }),
      },
      'warning',
    ],
    [{ KmsMasterKeyId: 'alias/aws/sns' }, 'failed'],
    [{ KmsMasterKeyId: 'alias/own' }, 'warning'],
  ]) {
    aws.state.topics.set(TOPIC, attributes);
    expect(await found()).toEqual(['ok', status, 'ok']);
  }
  aws.state.concurrency = 10;
  const { json } = await cli(['doctor', '--json', '--cluster', 'sandbox'], { as: 'kubectl' });
  expect(json.checks.at(-1)).toMatchObject({
    status: 'warning',
    detail: expect.stringContaining('may run 10 functions at once'),
  });
});

/** The sandbox's API server does not know EKS's tokens, so a proxy puts the account's in their place. */
async function eksEndpoint() {
  const { proxies } = await world.through(({ headers }) => {
    if (headers.authorization?.startsWith('Bearer k8s-aws-v1.'))
      headers.authorization = `Bearer ${world.identity.token}`;
  });
  await nodes.addMany(2);
  return proxies.cluster.url;
}
const statusOf = (stack) => stack.host('intake').invoke({ action: 'status' });

it('asks EKS for its endpoint and CA, once', async () => {
  aws.state.eksClusters.set('sandbox', { endpoint: await eksEndpoint(), ca: sandbox.plane.ca });
  const stack = deploy({}, { eks: {} });
  expect([(await statusOf(stack)).exitCode, (await statusOf(stack)).exitCode, calls('DescribeCluster').length]).toEqual(
    [0, 0, 1],
  );
});

it('needs no answer from EKS while a pasted CA is right, and follows a rotation', async () => {
  const endpoint = await eksEndpoint();
  const first = deploy({}, { eks: { endpoint, certificateAuthority: btoa(sandbox.plane.ca) } });
  expect([(await statusOf(first)).exitCode, calls('DescribeCluster')]).toEqual([0, []]);
  await first.stop();

  const file = world.file('');
  execFileSync(
    'openssl',
    ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-subj', '/CN=old', '-keyout', '/dev/null', '-out', file],
    { stdio: 'ignore' },
  );
  const old = readFileSync(file, 'utf8');
  const stack = deploy({}, { eks: { endpoint, certificateAuthority: btoa(old) } });
  expect((await statusOf(stack)).error).toContain('certificate');
  aws.state.eksClusters.set('sandbox', { endpoint, ca: old + sandbox.plane.ca });
  expect((await statusOf(stack)).exitCode).toBe(0);
});

it('install stores its token in a secret that was deleted, and under the key of the file of clusters', async () => {
  await nodes.addMany(2);
  aws.secrets.set('drainward/sandbox', '{}');
  aws.state.deletedSecrets.add('drainward/sandbox');
  const secretKeyArn = 'arn:aws:kms:us-east-1:123456789012:key/1234';
  world.configure({ clusters: [{ clusterName: 'sandbox', secretKeyArn }] });
  expect(await cli(['install', '--yes', '--store-credentials'], { as: 'kubectl' })).toExitWith(0);
  expect(JSON.parse(aws.secrets.get('drainward/sandbox')).server).toBe(sandbox.plane.server);
  expect(calls('UpdateSecret')).toMatchObject([{ outcome: 'ok', input: { KmsKeyId: secretKeyArn } }]);
});
