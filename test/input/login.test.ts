import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import {
  existsSync,
  lstatSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeEach, describe, expect, it } from 'vitest';
import { parse, stringify } from 'yaml';
import { connectByKubeconfig } from '../../shared/kubernetes/kubeconfig/connect.js';
import { startCli } from '../support/cli.js';

const folder = mkdtempSync(join(tmpdir(), 'drainward-login-'));
const [key, cert] = ['key', 'cert'].map((name) => join(folder, name));
const subject = ['-subj', '/CN=issuer', '-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', key, '-out', cert];
execFileSync('openssl', ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', ...subject], { stdio: 'ignore' });

const jwt = (exp) => `e30.${Buffer.from(JSON.stringify({ exp })).toString('base64url')}.signature`;
const [EXPIRED, FRESH] = [jwt(1), jwt(4_000_000_000)];

// An issuer that accepts each refresh token once.
let [valid, rotates, grants] = ['', true, []];
beforeEach(() => {
  [valid, rotates, grants] = ['refresh-0', true, []];
});
const issuer = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, async (request, response) => {
  const reply = (status, body) => response.writeHead(status).end(JSON.stringify(body));
  if (request.url === '/realm/.well-known/openid-configuration') return reply(200, { token_endpoint: `${url}/token` });
  if (request.url !== '/token') return reply(404, {});
  const form = Object.fromEntries(new URLSearchParams(await text(request)));
  grants.push({ ...form, authorization: request.headers.authorization });
  if (form.refresh_token !== valid) return reply(400, { error: 'invalid_grant' });
  if (rotates) valid = `refresh-${grants.length}`;
  reply(200, { id_token: FRESH, refresh_token: rotates ? valid : undefined });
}).listen(0, '127.0.0.1');
await once(issuer, 'listening');
const url = `https://127.0.0.1:${issuer.address().port}`;
afterAll(() => {
  issuer.close().closeAllConnections();
  rmSync(folder, { recursive: true });
});

let count = 0;
function file(content) {
  const path = join(folder, `config-${++count}`);
  writeFileSync(path, content, { mode: 0o600 });
  return path;
}
const configWith = (user, cluster = {}) => ({
  'current-context': 'main',
  contexts: [{ name: 'main', context: { cluster: 'main', user: 'main' } }],
  clusters: [{ name: 'main', cluster: { server: url, 'certificate-authority': cert, ...cluster } }],
  users: [
    { name: 'other', user: { 'auth-provider': { name: 'oidc', config: { 'refresh-token': 'another' } } } },
    { name: 'main', user },
  ],
});
const oidc = (changes = {}) => {
  const client = { 'idp-issuer-url': `${url}/realm/`, 'idp-certificate-authority': cert, 'client-id': 'kube' };
  const config = { ...client, 'id-token': EXPIRED, 'refresh-token': 'refresh-0', ...changes };
  return configWith({ 'auth-provider': { name: 'oidc', config } });
};
const RENEWED = oidc({ 'id-token': FRESH, 'refresh-token': 'refresh-1' });
const bearerOf = async (kubeconfig) => (await connectByKubeconfig({ kubeconfig })).headers.authorization;
const run = (args, KUBECONFIG) =>
  startCli(args, { env: { KUBECONFIG, HOME: folder, AWS_EC2_METADATA_DISABLED: 'true' } }).done;

describe('an expired OIDC token', () => {
  it('is refreshed, and nothing but the tokens changes in the file', async () => {
    const before = `# Mine.\n${stringify(oidc())}\npreferences:   {}  # Odd.\n`.replaceAll('\n', '\r\n');
    const [path, link] = [file(before), join(folder, 'link')];
    symlinkSync(path, link);
    expect(await bearerOf(link)).toBe(`Bearer ${FRESH}`);
    expect(readFileSync(path, 'utf8')).toBe(before.replace(EXPIRED, `"${FRESH}"`).replace('refresh-0', '"refresh-1"'));
    expect([statSync(path).mode & 0o777, lstatSync(link).isSymbolicLink()]).toEqual([0o600, true]);
    expect(grants).toEqual([{ grant_type: 'refresh_token', refresh_token: 'refresh-0', client_id: 'kube' }]);
  });

  it.each([
    ['JSON', JSON.stringify(oidc(), null, 2), JSON.parse],
    ['JSON with no id-token', JSON.stringify(oidc({ 'id-token': undefined })), JSON.parse],
    ['YAML with no id-token', stringify(oidc({ 'id-token': undefined })), parse],
    ['YAML with an empty one', stringify(oidc()).replace(` ${EXPIRED}`, ''), parse],
    ['YAML with a folded one', stringify(oidc()).replace(EXPIRED, `>-\n${' '.repeat(14)}${EXPIRED}`), parse],
    ['UTF-16', Buffer.from(`\ufeff${stringify(oidc())}`, 'utf16le'), parse],
  ])('is saved in %s', async (_, content, read) => {
    const path = file(content);
    await bearerOf(path);
    expect(read(readFileSync(path, 'utf8'))).toEqual(RENEWED);
  });

  it("keeps a refresh token that does not rotate, and gives the client's secret", async () => {
    rotates = false;
    const path = file(stringify(oidc({ 'client-secret': 'a:b' })));
    await bearerOf(path);
    expect(parse(readFileSync(path, 'utf8'))).toEqual(oidc({ 'client-secret': 'a:b', 'id-token': FRESH }));
    expect(grants).toMatchObject([{ authorization: `Basic ${btoa('kube:a%3Ab')}` }]);
  });

  it('is refreshed once by commands that race, in the one file of several that has the user', async () => {
    const { users, ...rest } = oidc();
    const paths = [file(stringify(rest)), file(stringify({ users }))];
    const runs = await Promise.all([1, 2, 3].map(() => run(['history'], paths.join(delimiter))));
    expect(runs.map(({ status, stderr }) => [status, stderr])).toEqual(Array(3).fill([0, '']));
    expect(paths.map((path) => parse(readFileSync(path, 'utf8')))).toEqual([rest, { users: RENEWED.users }]);
    expect([grants.length, existsSync(`${paths[1]}.lock`)]).toEqual([1, false]);
  });

  it('leaves the file and no lock if the issuer refuses', async () => {
    const before = stringify(oidc({ 'refresh-token': 'revoked' }));
    const path = file(before);
    await expect(bearerOf(path)).rejects.toThrow('answered with 400 and "invalid_grant". Log in again.');
    expect([readFileSync(path, 'utf8'), existsSync(`${path}.lock`)]).toEqual([before, false]);
  });

  it('is not refreshed where the new one could not be saved', async () => {
    // The lock's name is too long for a file. Unlike a file's mode, that stops root too.
    const path = join(folder, 'x'.repeat(253));
    writeFileSync(path, stringify(oidc()));
    await expect(bearerOf(path)).rejects.toThrow('a new one could not be saved');
    expect(grants).toEqual([]);
  });
});

describe('an EKS login', () => {
  const exec = (args) => ({ exec: { apiVersion: 'client.authentication.k8s.io/v1', command: './absent', args } });
  const EKS = { 'tls-server-name': 'abc.gr7.eu-west-1.eks.amazonaws.com' };
  const GET_TOKEN = ['--region', 'eu-west-1', 'eks', 'get-token', '--cluster-name', 'staging'];

  it.each([[GET_TOKEN], [['eks', 'get-token', '--cluster-name=staging']], [['token', '-i', 'staging']]])(
    'by %j is not used for a cluster of another name',
    async (args) => {
      const { status, stderr } = await run(
        ['pause', '--cluster', 'prod'],
        file(stringify(configWith(exec(args), EKS))),
      );
      expect([status, stderr]).toEqual([2, expect.stringMatching(/is "staging", but .* says "prod"/)]);
    },
  );

  it.each([
    ['its own cluster', EKS, 'staging'],
    ['a server that is not EKS, which may know itself by any id', {}, 'prod'],
  ])('is tried for %s', async (_, cluster, name) => {
    const kubeconfig = file(stringify(configWith(exec(GET_TOKEN), cluster)));
    await expect(connectByKubeconfig({ kubeconfig }, name)).rejects.toThrow('absent cannot be run');
  });
});
