import { EC2 } from '@aws-sdk/client-ec2';
import { afterAll, afterEach, beforeEach, expect, it } from 'vitest';
import { startAws } from '../../sandbox/aws/index.js';
import { crashAt, type FaultProxy, seededMix, startAwsProxy } from '../../sandbox/faults/index.js';

const aws = await startAws();
Object.assign(process.env, aws.env);
let proxy: FaultProxy;
let ec2: EC2;

beforeEach(async () => {
  aws.reset();
  proxy = await startAwsProxy(aws.endpoint);
  ec2 = new EC2({ endpoint: proxy.url, maxAttempts: 1 });
});
afterEach(() => proxy.stop());
afterAll(() => aws.stop());

const terminate = ({ id }) => ec2.terminateInstances({ InstanceIds: [id] });
const terminations = () => aws.calls.filter(({ action }) => action === 'TerminateInstances').length;

it.each([
  ['429', /Rate exceeded/, 0],
  ['500', /internal error/, 0],
  ['401', /expired/, 0],
  ['403', /not authorized/, 0],
  ['reset', /socket hang up/, 0],
  ['lose-reply', /socket hang up/, 1],
])('injects %s and counts it', async (fault, message, delivered) => {
  proxy.decide = () => fault;

  await expect(terminate(aws.addInstance())).rejects.toThrow(message);

  expect(terminations()).toBe(delivered);
  expect(proxy.injected).toEqual({ [fault]: 1 });
});

it.each([
  ['before', 1],
  ['after', 2],
])('cuts a runner off %s its second write', async (when, delivered) => {
  const crash = crashAt(2, when);
  proxy.decide = crash.decide;

  await ec2.describeInstances({});
  await terminate(aws.addInstance());
  terminate(aws.addInstance()).catch(() => {});
  expect(await crash.happened).toMatchObject({ summary: 'TerminateInstances' });
  expect(terminations()).toBe(delivered);

  terminate(aws.addInstance()).catch(() => {});
  await expect.poll(() => proxy.requests.length).toBe(4);
  await proxy.requests[3].settled;
  expect(terminations()).toBe(delivered);
});

it('draws the same faults from the same seed, and 410 for watches alone', () => {
  const draws = (seed, kind) => {
    const decide = seededMix({ seed, rate: 0.5 });
    return Array.from({ length: 200 }, () => decide({ summary: 'GET /api/v1/pods', kind }));
  };

  expect(draws(1, 'read')).toEqual(draws(1, 'read'));
  expect(draws(1, 'read')).not.toEqual(draws(2, 'read'));
  expect(draws(1, 'read')).not.toContain('410');
  expect(new Set(draws(1, 'watch')).size).toBe(9);
});
