import { execFile, execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { connect, createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';
import { stringify } from 'yaml';
import { proxyFromEnvironment } from '../../shared/kubernetes/kubeconfig/proxy.js';
import { BIN } from '../support/cli.js';
import { accountWith, useSandbox } from '../support/sandbox.js';
import { useRealTimings } from '../support/timings.js';

const world = await useSandbox({ installed: false });
const { sandbox, nodes, add } = world;
const { server, ca, tokens, workspace } = sandbox.plane;
const { port } = new URL(server);
const token = tokens.drainward;

const folder = workspace.path('kube');
mkdirSync(join(folder, 'bin'), { recursive: true });
let count = 0;
function write(content, name = `config-${++count}`) {
  writeFileSync(join(folder, name), typeof content === 'string' ? content : stringify(content));
  return join(folder, name);
}

const config = ({ cluster = {}, user = { token }, ...rest } = {}) => ({
  apiVersion: 'v1',
  kind: 'Config',
  'current-context': 'main',
  clusters: [{ name: 'main', cluster: { server, 'certificate-authority-data': btoa(ca), ...cluster } }],
  users: [{ name: 'main', user }],
  contexts: [{ name: 'main', context: { cluster: 'main', user: 'main' } }],
  ...rest,
});

const V1 = 'client.authentication.k8s.io/v1';
/** `status` is JavaScript, which sees KUBERNETES_EXEC_INFO as `info`. */
function plugin(status, fields = {}) {
  const name = `bin/plugin-${++count}.cjs`;
  const script = `#!${process.execPath}
const fs = require('node:fs');
const info = JSON.parse(process.env.KUBERNETES_EXEC_INFO);
fs.appendFileSync(__filename + '.runs', 'x');
console.log(JSON.stringify({ apiVersion: info.apiVersion, kind: 'ExecCredential', status: ${status} }));`;
  chmodSync(write(script, name), 0o755);
  return { exec: { apiVersion: V1, command: `./${name}`, interactiveMode: 'Never', ...fields } };
}
const runsOf = ({ exec }) => readFileSync(join(folder, `${exec.command}.runs`), 'utf8').length;

async function listen(listener) {
  const sockets = new Set();
  listener.on('connection', (socket) => sockets.add(socket.on('error', () => {}))).listen(0, '127.0.0.1');
  await once(listener, 'listening');
  world.onCleanup(() => [listener.close(), ...[...sockets].map((socket) => socket.destroy())]);
  return `127.0.0.1:${listener.address().port}`;
}

/** Only these proxies know the name, and they lead every connection to the sandbox. */
const BEHIND_PROXY = { server: `https://api.cluster.invalid:${port}`, 'tls-server-name': 'kubernetes' };
const tunnel = (socket, greeting) => {
  const upstream = connect(port, '127.0.0.1', () => socket.write(greeting)).on('error', () => {});
  socket.pipe(upstream).pipe(socket);
};
const httpProxy = () => listen(createServer().on('connect', (_, socket) => tunnel(socket, 'HTTP/1.1 200 OK\r\n\r\n')));
const socksProxy = () =>
  listen(
    createTcpServer((socket) =>
      socket.once('data', () => {
        socket.write(Buffer.from([5, 0]));
        socket.once('data', () => tunnel(socket, Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0])));
      }),
    ),
  );

async function both(files, { env = {}, command = ['status'] } = {}) {
  const whole = { KUBECONFIG: [files].flat().join(':'), ...env };
  const kubectl = await sandbox.kubectl(['get', '--raw', '/api/v1/nodes'], { env: whole });
  return [{ ...kubectl, text: kubectl.stderr }, await world.cli(command, { env: whole })];
}

const stale = config();
stale.contexts.push(
  { name: 'blank' },
  { name: 'empty', context: { cluster: '', user: '' } },
  { name: 'old', context: { cluster: 'gone' } },
);
stale.clusters.push({ name: 'serverless', cluster: {} });
stale.users.push({ name: 'lost', user: { 'client-certificate': 'missing.crt' } });

const WHOLE_DRAINS = {
  'config-stale-context': () => stale,
  'config-token-file': () => config({ user: { tokenFile: write(`${token}\n`, 'token').split('/').at(-1) } }),
  'config-exec-cluster-info': () =>
    config({
      cluster: { extensions: [{ name: 'client.authentication.k8s.io/exec', extension: { token } }] },
      user: plugin(`{ token: info.spec.cluster.server === '${server}' && info.spec.cluster.config.token }`, {
        provideClusterInfo: true,
      }),
    }),
};

it.each(Object.keys(WHOLE_DRAINS))('%s', async (name) => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: node.name });
  for (const run of await both(write(WHOLE_DRAINS[name]()), { command: ['drain', node.name] }))
    expect(run).toExitWith(0);
  expect(await world.podsOn(node)).toEqual([]);
});

const WORKING = {
  'a list with a missing file, in which the first to name a thing wins': () => [
    [
      join(folder, 'none'),
      write(''),
      write({ 'current-context': 'main', users: config().users, clusters: null }),
      write(config({ user: { token: 'wrong' }, 'current-context': 'other' })),
    ],
  ],
  'relative paths, each from its own file': () => {
    write(ca, 'bin/ca.crt');
    const { clusters } = config({
      cluster: { 'certificate-authority-data': undefined, 'certificate-authority': 'ca.crt' },
    });
    return [
      [
        write({ clusters }, 'bin/clusters'),
        write(config({ user: plugin('{ token: process.env.SECRET }', { env: [{ name: 'SECRET', value: token }] }) })),
      ],
    ];
  },
  'a token file beside a stale token': () => [write(config({ user: { token: 'stale', tokenFile: write(token) } }))],
  'a token beside a plugin, which is not run': () => [
    write(config({ user: { token, exec: { apiVersion: V1, command: 'missing', interactiveMode: 'Never' } } })),
  ],
  'impersonation with groups, a UID and extras': () => [
    write(
      config({
        user: {
          token,
          as: 'nobody',
          'as-uid': '1',
          'as-groups': ['a', 'system:masters'],
          'as-user-extra': { 'example.com/why': ['upgrade'] },
        },
      }),
    ),
  ],
  'a byte order mark, CRLF, YAML 1.1 and a repeated key': () => [
    write(
      `\ufeffcurrent-context: old\n${stringify(config({ cluster: { 'certificate-authority-data': null, 'insecure-skip-tls-verify': true } })).replace(': true', ': yes')}`.replaceAll(
        '\n',
        '\r\n',
      ),
    ),
  ],
  'lines that end in a carriage return alone': () => [write(stringify(config()).replaceAll('\n', '\r'))],
  'an OIDC token that is still good': async () => {
    const { token: jwt } = await accountWith(sandbox, 'oidc', 'cluster-admin');
    const issued = { 'idp-issuer-url': 'https://127.0.0.1:1', 'client-id': 'a', 'id-token': jwt };
    return [write(config({ user: { 'auth-provider': { name: 'oidc', config: issued } } }))];
  },
  HTTPS_PROXY: async () => [
    write(config({ cluster: BEHIND_PROXY })),
    { env: { https_proxy: await httpProxy(), NO_PROXY: '.example.com,10.0.0.0/8' } },
  ],
  'a proxy in the environment, which loopback passes by': () => [
    write(config()),
    { env: { HTTPS_PROXY: 'http://127.0.0.1:1' } },
  ],
  'a socks5 proxy-url, which beats the environment': async () => [
    write(config({ cluster: { ...BEHIND_PROXY, 'proxy-url': `socks5://${await socksProxy()}` } })),
    { env: { HTTPS_PROXY: 'http://127.0.0.1:1' } },
  ],
};

it('reaches the cluster with each file that kubectl does', async () => {
  for (const [name, make] of Object.entries(WORKING)) {
    for (const { status, text } of await both(...(await make()))) expect.soft(status, `${name}: ${text}`).toBe(0);
  }
});

it('fails with each file that kubectl fails with, and says the same', async () => {
  const failing = [
    [{ user: { token, as: 'nobody' } }, 'User "nobody" cannot'],
    [
      {
        user: {
          exec: {
            apiVersion: V1,
            command: 'no-such-plugin',
            interactiveMode: 'Never',
            installHint: 'Install it first',
          },
        },
      },
      'Install it first',
    ],
    [{ user: plugin(`{ token: '${token}' }`, { interactiveMode: 'Always' }) }, 'standard input'],
    [{ user: plugin("(console.error('Open the login page'), process.exit(1))") }, 'Open the login page'],
    [{ user: plugin('{}') }, 'token'],
    [{ cluster: { 'tls-server-name': 'another.invalid' } }, 'another.invalid'],
    [{ user: { tokenFile: 'missing-token' } }, 'missing-token'],
  ];
  for (const [parts, says] of failing) {
    for (const { status, text } of await both(write(config(parts)))) {
      expect.soft(status, says).toBeGreaterThan(0);
      expect.soft(text).toContain(says);
    }
  }
});

it('runs a plugin once, and again only when its token has expired', async () => {
  // With these a drain lasts longer than the brief token does.
  useRealTimings();
  await nodes.addMany(2);
  const lasting = plugin(`{ token: '${token}' }`);
  const brief = plugin(`{ token: '${token}', expirationTimestamp: new Date(Date.now() + 1000).toISOString() }`);
  for (const user of [lasting, brief]) {
    const node = await nodes.add();
    expect(await world.cli(['drain', node.name], { env: { KUBECONFIG: write(config({ user })) } })).toExitWith(0);
  }
  expect([runsOf(lasting), runsOf(brief) > 1]).toEqual([1, true]);
});

it("gives a plugin's prompt the terminal", async () => {
  const user = plugin("{ token: info.spec.interactive && fs.readFileSync(0, 'utf8').trim() }", {
    interactiveMode: 'Always',
  });
  const env = { ...sandbox.env(), KUBECONFIG: write(config({ user })), PATH: process.env.PATH };
  for (const command of [`${sandbox.programs.kubectl} get --raw /api/v1/nodes`, `${process.execPath} ${BIN} status`]) {
    const running = promisify(execFile)('script', ['-qec', command, '/dev/null'], { env });
    running.child.stdin.write(`${token}\n\u0004`);
    expect((await running).stdout).toMatch(/NodeList|no work under way/);
  }
});

it('shows a server the same client certificate and headers as kubectl does, and none over plain HTTP', async () => {
  const [cert, key] = ['client.crt', 'client.key'].map((name) => join(folder, name));
  const subject = ['-subj', '/CN=on-call', '-keyout', key, '-out', cert];
  execFileSync('openssl', ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', ...subject], { stdio: 'ignore' });
  const seen = { kubectl: undefined, drainward: undefined };
  const note = ({ headers, socket }, response) => {
    const who = socket.getPeerCertificate?.().subject?.CN;
    seen[headers['user-agent'].split('/')[0]] = {
      who,
      authorization: headers.authorization,
      as: headers['impersonate-user'],
    };
    response.writeHead(400).end();
  };
  const own = { cert: ca, key: readFileSync(workspace.path('certs/apiserver.key')) };
  const secure = {
    server: `https://${await listen(createTlsServer({ ...own, requestCert: true, rejectUnauthorized: false }, note))}`,
  };
  const pem = (path) => JSON.stringify(readFileSync(path, 'utf8'));
  const cases = [
    [{ cluster: secure, user: { 'client-certificate': 'client.crt', 'client-key': 'client.key' } }, { who: 'on-call' }],
    [
      {
        cluster: secure,
        user: plugin(`{ token: 't', clientCertificateData: ${pem(cert)}, clientKeyData: ${pem(key)} }`),
      },
      { who: 'on-call', authorization: 'Bearer t' },
    ],
    [{ cluster: secure, user: { username: 'a', password: 'b' } }, { authorization: `Basic ${btoa('a:b')}` }],
    [{ cluster: { server: `http://${await listen(createServer(note))}` }, user: { token: 't', as: 'a' } }, { as: 'a' }],
  ];
  for (const [parts, expected] of cases) {
    await both(write(config(parts)));
    expect(seen).toEqual({ kubectl: expected, drainward: expected });
  }
});

it.each([
  ['api.example.com', 'example.com', false],
  ['example.com', '.example.com', true],
  ['api.example.com', ' other, *.EXAMPLE.com', false],
  ['notexample.com', 'example.com', true],
  ['api.example.com:6443', 'example.com:443', true],
  ['api.example.com:6443', 'example.com:6443', false],
  ['10.1.2.3', '10.0.0.0/8', false],
  ['11.1.2.3', '10.0.0.0/8,10.0.0.0/99,11.0.0.0/', true],
  ['10.1.2.3', '10.1.2.3:443', false],
  ['[fd00::1]', 'fd00::/8', false],
  ['api.example.com', '*', false],
  ['localhost', '', false],
  ['[::1]', '', false],
])('reaching %s with NO_PROXY=%s uses the proxy: %s', (host, NO_PROXY, isProxied) => {
  const proxy = proxyFromEnvironment(new URL(`https://${host}`), { HTTPS_PROXY: 'proxy:3128', NO_PROXY });
  expect(proxy).toBe(isProxied ? 'http://proxy:3128' : undefined);
});
