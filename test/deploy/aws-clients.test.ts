import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { afterAll, afterEach, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { startAws } from '../../sandbox/aws/index.js';
import { isAllowed } from '../../sandbox/deployment/iam.js';
import { eksToken } from '../../shared/aws/eks-token.js';
import { lazyAws } from '../../shared/aws/index.js';
import { readTopicAccess } from '../../shared/aws/topic.js';

const aws = await startAws();
afterAll(() => aws.stop());
const { signal } = new AbortController();
const setEnv = (values) => Object.entries(values).map(([name, value]) => vi.stubEnv(name, value));
beforeEach(() => void setEnv({ ...aws.env, NO_PROXY: undefined, no_proxy: undefined }));
afterEach(() => {
  vi.unstubAllEnvs();
  aws.reset();
});
const describeOne = async () => (await lazyAws().ec2()).byIdsOnce([aws.addInstance().id], signal);

it('takes the region from AWS_DEFAULT_REGION', async () => {
  setEnv({ AWS_REGION: undefined, AWS_DEFAULT_REGION: aws.region });
  expect(await describeOne()).toHaveLength(1);
});

describe('behind a proxy', () => {
  // This spelling of the loopback address is not exempt from the proxy, as 127.0.0.1 is.
  const HOST = '::ffff:7f00:1';
  const { port } = new URL(aws.endpoint);

  async function startProxy(variable, scheme) {
    const tunnels = [];
    const proxy = createServer().on('connect', (_, client) => {
      const server = connect(Number(port), '127.0.0.1').on('error', () => {});
      tunnels.push(client.on('error', () => {}));
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      client.pipe(server).pipe(client);
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => {
      for (const tunnel of tunnels) tunnel.destroy();
      proxy.close();
    });
    setEnv({ [variable]: `127.0.0.1:${proxy.address().port}`, AWS_ENDPOINT_URL: `${scheme}://[${HOST}]:${port}` });
    return tunnels;
  }

  it('gets its answer through the tunnel', async () => {
    const tunnels = await startProxy('HTTP_PROXY', 'http');
    expect([(await describeOne()).length, tunnels.length]).toEqual([1, 1]);
  });

  it.each([
    ['uses HTTPS_PROXY', '', 1],
    ['heeds NO_PROXY', HOST, 0],
  ])('%s', async (_, NO_PROXY, count) => {
    const tunnels = await startProxy('HTTPS_PROXY', 'https');
    setEnv({ NO_PROXY });
    // The stand-in speaks no TLS.
    await expect(describeOne()).rejects.toThrow('ec2:DescribeInstances failed');
    expect(tunnels).toHaveLength(count);
  });
});

it.each([
  ['us-gov-west-1', 'amazonaws.com'],
  ['cn-north-1', 'amazonaws.com.cn'],
  ['eusc-de-east-1', 'amazonaws.eu'],
  ['us-iso-east-1', 'c2s.ic.gov'],
])("signs EKS's token for the STS host of %s", async (region, domain) => {
  const token = await eksToken('prod', { region, credentials: aws.clientConfig.credentials });
  expect(new URL(Buffer.from(token.split('.')[1], 'base64url').toString()).host).toBe(`sts.${region}.${domain}`);
});

it.each(['terminate', 'stop'])('blames no permission when it cannot %s an instance that has gone', async (verb) => {
  const owned = { StringEquals: { 'aws:ResourceTag/kubernetes.io/cluster/prod': 'owned' } };
  const policy = [
    { Effect: 'Allow', Action: 'ec2:DescribeInstances', Resource: '*' },
    { Effect: 'Allow', Action: ['ec2:TerminateInstances', 'ec2:StopInstances'], Resource: '*', Condition: owned },
  ];
  aws.intercept((call) => (isAllowed(policy, call, aws) ? undefined : 'deny'));
  const ec2 = await lazyAws().ec2();
  const { id } = aws.addInstance();
  await expect(ec2[verb](id, signal)).rejects.toThrow('Missing AWS permission');
  aws.forget(id);
  await expect(ec2[verb](id, signal)).rejects.toMatchObject({ message: `${id} has gone`, isTransient: true });
});

describe("a topic's policy", () => {
  const TOPIC = 'arn:aws:sns:us-east-1:123456789012:on-call';
  const allow = { Effect: 'Allow', Principal: { Service: 'cloudwatch.amazonaws.com' }, Action: 'sns:Publish' };
  const deny = { Effect: 'Deny', Principal: '*', Action: 'SNS:*' };
  const when = (operator, key, value) => ({ Condition: { [operator]: { [key]: value } } });
  const alarms = 'arn:aws:cloudwatch:us-east-1:123456789012:alarm:';

  it.each([
    ['our account', [{ ...allow, ...when('StringEquals', 'aws:SourceAccount', aws.account) }], 'yes'],
    ['another account', [{ ...allow, ...when('StringEquals', 'AWS:SourceOwner', '210987654321') }], 'no'],
    ['all our alarms', [{ ...allow, ...when('ArnLike', 'aws:SourceArn', `${alarms}*`) }], 'yes'],
    ['some alarms', [{ ...allow, ...when('ArnLike', 'aws:SourceArn', `${alarms}team-*`) }], 'unknown'],
    ['an organization', [{ ...allow, ...when('StringEquals', 'aws:SourceOrgID', 'o-1') }], 'unknown'],
    ['another topic', [{ ...allow, Resource: `${TOPIC}-2` }], 'no'],
    ['TLS only', [allow, { ...deny, ...when('Bool', 'aws:SecureTransport', false) }], 'yes'],
    ['a plain denial', [allow, deny], 'no'],
    ['a denial outside a VPC', [allow, { ...deny, ...when('StringNotEquals', 'aws:SourceVpc', 'vpc-1') }], 'unknown'],
    ['a denial of all others', [allow, { ...deny, Principal: undefined, NotPrincipal: { AWS: 'a' } }], 'unknown'],
  ])('for %s', async (_, Statement, admitsAlarms) => {
    aws.state.topics.set(TOPIC, { Policy: JSON.stringify({ Statement }) });
    expect(await readTopicAccess(TOPIC, aws.account)).toEqual({ admitsAlarms });
  });
});
