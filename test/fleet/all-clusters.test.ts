import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, expect, it } from 'vitest';
import { freePort } from '../../sandbox/control-plane/ports.js';
import { parseClusters } from '../../shared/config/clusters.js';
import { blockedBy, startCli, stopAt } from '../support/cli.js';
import { shellOf } from '../support/paste.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ byHand: true });
const { sandbox, aws, add, nodes, file } = world;
const paste = shellOf(world);

/** A kubeconfig whose context `live` is the sandbox, and whose current one is none. */
function kubeconfigWith(servers = {}) {
  const live = { server: sandbox.plane.server, 'certificate-authority-data': btoa(sandbox.plane.ca) };
  const clusters = Object.entries({ live, ...servers }).map(([name, cluster]) => ({ name, cluster }));
  const contexts = clusters.map(({ name }) => ({ name, context: { cluster: name, user: 'me' } }));
  return file({ clusters, contexts, users: [{ name: 'me', user: world.person }] });
}
const start = (args, clusters, { defaults = undefined, servers = {} } = {}) =>
  startCli([...args, '--config', file({ defaults, clusters }), '--kubeconfig', kubeconfigWith(servers)], {
    env: aws.env,
  });
const statesIn = ({ json }) => json.clusters.map(({ cluster, state }) => `${cluster} ${state}`);
const LIVE = { clusterName: 'sandbox', context: 'live' };

describe('--all-clusters', () => {
  it('puts trouble first, gives a cluster that fails only its own row, and says how to see more', async () => {
    const [node] = await nodes.addMany(3);
    await Promise.all([add.deployment({ name: 'app', on: node.name }), add.budget({ name: 'app', minAvailable: 1 })]);
    const servers = { away: { server: `http://127.0.0.1:${await freePort()}` } };
    const others = [
      { clusterName: 'away', context: 'away' },
      { clusterName: 'typo', context: 'lvie' },
      { clusterName: 'bare' },
    ];
    const ask = (command, clusters, ...flags) =>
      start([command, '--all-clusters', ...flags], clusters, { servers }).done;

    const idle = await ask('status', [LIVE, ...others], '--json');
    expect([idle.status, statesIn(idle)]).toEqual([1, ['away error', 'typo error', 'bare error', 'sandbox ok']]);
    expect(idle.json.clusters.map(({ error, status }) => error ?? status.subjects)).toEqual([
      expect.stringContaining('ECONNREFUSED'),
      expect.stringContaining('no context "lvie"'),
      expect.stringContaining('has no context'),
      [],
    ]);

    await stopAt(start(['drain', node.name], [LIVE]), blockedBy('budget'));
    const [status, check, history, doctor] = await Promise.all([
      ask('status', [LIVE]),
      ...['check', 'history', 'doctor'].map((command) => ask(command, [LIVE], '--json')),
    ]);
    expect([status.status, status.stdout]).toEqual([
      0,
      expect.stringMatching(/^CLUSTER {2}STATE {4}SUMMARY\nsandbox {2}trouble {2}pod\/default\/app-/),
    ]);
    expect((await paste(/more of one: (.*)/.exec(status.stdout)[1])).stdout).toContain('--context live');
    expect([check.status, statesIn(check), statesIn(history)]).toEqual([3, ['sandbox trouble'], ['sandbox ok']]);
    expect(doctor.json.clusters[0].checks.map(({ name }) => name)).toContain('permissions');
  });

  it('asks eight at a time, and gives each its own timeout', async () => {
    await nodes.addMany(2);
    const asked = new Map();
    const silent = async (name) => {
      const server = createServer(() => asked.has(name) || asked.set(name, server)).listen(0, '127.0.0.1');
      world.onCleanup(() => server.close().closeAllConnections());
      await once(server, 'listening');
      return [name, { server: `http://127.0.0.1:${server.address().port}` }];
    };
    const servers = Object.fromEntries(await Promise.all([...'abcdefgh'].map(silent)));
    const clusters = [...Object.keys(servers).map((name) => ({ clusterName: name, context: name })), LIVE];
    const run = start(['status', '--all-clusters', '--json', '--timeout', '3s'], clusters, { servers });
    await expect.poll(() => asked.size).toBe(8);
    const allAskedAt = Date.now();
    expect(statesIn(await run.done)).toEqual([...Object.keys(servers).map((name) => `${name} error`), 'sandbox ok']);
    expect((await world.requests()).filter(({ receivedAt }) => receivedAt < allAskedAt)).toEqual([]);
  });

  it("with --remote never takes the credentials' own cluster for another account's of that name", async () => {
    aws.addFunction('drainward-prod-intake', async () => ({ version: 1, exitCode: 0, history: [] }));
    const clusters = ['123456789012', '222222222222'].map((account) => ({ clusterName: 'prod', account }));
    const run = await start(['history', '--all-clusters', '--remote', '--json'], clusters).done;
    expect([run.status, statesIn(run)]).toEqual([1, ['prod-222222222222 error', 'prod-123456789012 ok']]);
  });

  it.each([
    [['status', '--all-clusters', '--cluster', 'sandbox'], 'does not take --cluster'],
    [['status', '--all-clusters', '--context', 'live'], 'does not take --context'],
    [['check', '--all-clusters', '-l', 'pool in ('], 'selector'],
    [['history', '--all-clusters', '--since', '3'], '--since must be'],
    [['pause', '--cluster', 'other', '--context', 'live'], 'the context "live" is that of sandbox, and not of other'],
  ])('and the like are bad input as %j', async (args, message) => {
    const run = await start(args, [LIVE, { clusterName: 'other', context: 'other' }]).done;
    expect([run.status, run.stderr, await world.requests()]).toEqual([2, expect.stringContaining(message), []]);
  });
});

describe('the file of clusters', () => {
  const parse = (value) => parseClusters(value, 'the file');

  it('gives each entry the defaults that it does not set itself', async () => {
    const [node] = await nodes.addMany(3);
    const drain = (entry) => start(['drain', node.name], [entry], { defaults: { mode: 'Report' } }).done;
    expect([(await drain(LIVE)).status, (await drain({ ...LIVE, mode: 'enforce' })).status]).toEqual([4, 0]);
    expect(() => parse({ defaults: { context: 'a', surge: 1 }, clusters: [LIVE] })).toThrow(
      /defaults.surge.*defaults.context/s,
    );
  });

  it.each([
    [{}, {}, false],
    [{ region: 'eu-west-1' }, {}, false],
    [{ region: 'eu-west-1' }, { account: '111111111111' }, false],
    [{ region: 'eu-west-1', context: 'a' }, { region: 'eu-west-2', context: 'a' }, false],
    [{ region: 'eu-west-1' }, { region: 'eu-west-2' }, true],
    [{ account: '111111111111' }, { account: '222222222222', region: 'eu-west-2' }, true],
  ])('with one name in %j and %j is taken: %s', (first, second, isTaken) => {
    const attempt = expect(() =>
      parse({ clusters: [first, second].map((keys) => ({ clusterName: 'prod', ...keys })) }),
    );
    (isTaken ? attempt.not : attempt).toThrow('names prod again');
  });
});
