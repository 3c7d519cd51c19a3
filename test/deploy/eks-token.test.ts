import { createHash, createHmac } from 'node:crypto';
import { expect, it } from 'vitest';
import { connectorFor } from '../../shared/aws/cluster-access.js';
import { eksToken } from '../../shared/aws/eks-token.js';

const credentials = { accessKeyId: 'AKIDEXAMPLE', secretAccessKey: 'secret', sessionToken: 'session/token+=' };
const urlOf = (token) => new URL(Buffer.from(token.replace('k8s-aws-v1.', ''), 'base64url').toString());

it("signs the cluster's name into a GetCallerIdentity URL, as STS would check it", async () => {
  const url = urlOf(await eksToken('prod', { region: 'eu-west-1', credentials }, new Date('2027-01-04T08:00:00Z')));
  const { 'X-Amz-Signature': signature, ...query } = Object.fromEntries(url.searchParams);
  expect([url.origin, query]).toEqual([
    'https://sts.eu-west-1.amazonaws.com',
    {
      Action: 'GetCallerIdentity',
      Version: '2011-06-15',
      'X-Amz-Algorithm': 'AWS4-HMAC-SHA256',
      'X-Amz-Credential': 'AKIDEXAMPLE/20270104/eu-west-1/sts/aws4_request',
      'X-Amz-Date': '20270104T080000Z',
      'X-Amz-Expires': '60',
      'X-Amz-Security-Token': 'session/token+=',
      'X-Amz-SignedHeaders': 'host;x-k8s-aws-id',
    },
  ]);

  const hash = (text) => createHash('sha256').update(text).digest('hex');
  const canonicalQuery = Object.keys(query)
    .sort()
    .map((key) => `${key}=${encodeURIComponent(query[key])}`)
    .join('&');
  const request = [
    'GET',
    '/',
    canonicalQuery,
    `host:${url.host}`,
    'x-k8s-aws-id:prod',
    '',
    'host;x-k8s-aws-id',
    hash(''),
  ].join('\n');
  const scope = ['20270104', 'eu-west-1', 'sts', 'aws4_request'];
  const toSign = ['AWS4-HMAC-SHA256', '20270104T080000Z', scope.join('/'), hash(request)].join('\n');
  expect(signature).toBe(
    [...scope, toSign]
      .reduce((key, text) => createHmac('sha256', key).update(text).digest(), 'AWS4secret')
      .toString('hex'),
  );
});

it('connects to EKS with verified TLS, and a token that is renewed before its 15 minutes are up', async () => {
  const env = { AWS_REGION: 'us-east-1', AWS_ACCESS_KEY_ID: 'id', AWS_SECRET_ACCESS_KEY: 'secret' };
  const connection = await connectorFor(
    { eks: { endpoint: 'https://eks.example', certificateAuthority: btoa('PEM') } },
    'prod',
    env,
  )();
  expect(connection).toMatchObject({
    server: 'https://eks.example',
    tls: { ca: 'PEM', rejectUnauthorized: true },
  });
  expect(connection.headers.authorization).toMatch(/^Bearer k8s-aws-v1\.[\w-]+$/);
  expect(connection.expiresAt).toBeLessThan(Date.now() + 14 * 60_000);
});
