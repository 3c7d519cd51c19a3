import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, expect } from 'vitest';
import { Api } from '../../sandbox/api/client.js';
import { isAtLeast } from '../../sandbox/programs/versions.js';
import { checkSafety } from '../../sandbox/safety/index.js';
import { waitFor } from '../../sandbox/wait.js';
import { parseDuration } from '../../shared/config/duration.js';
import { startCli } from './cli.js';
import { sandboxForFile } from './planes.js';
import { startProxies } from './runner.js';
import { checkerTimings } from './timings.js';

export const ACCOUNT_USER = 'system:serviceaccount:drainward:drainward';
export const SEAL = 'drainward.node-restriction.kubernetes.io/seal';
export const EXCLUSION = 'node.kubernetes.io/exclude-from-external-load-balancers';

/** Before Kubernetes 1.30, RBAC alone limits the account. */
export const HAS_POLICIES = isAtLeast(30);

expect.extend({
  toExitWith({ status, text }, expected) {
    return {
      pass: status === expected,
      message: () => `Exit status ${status}, where ${expected} was expected:\n${text}`,
    };
  },
});

/** Polls with a request and not with kubectl, whose every start costs as much as dozens of requests. */
async function waitForAnswer({ plane }, token, request, isWanted) {
  const client = new Api({ server: plane.server, ca: plane.ca, token });
  const what = `the expected answer to ${request[0]} ${request[1]}`;
  await waitFor(async () => isWanted(await client.send(...request)), { what }).finally(() => client.close());
}

/** Installs drainward, and gives its service account's token once the admission policy bites. */
export async function installAccount(sandbox, config = {}) {
  const file = sandbox.plane.workspace.write('installed.json', config);
  expect(await startCli(['install', '--yes', '--config', file], { env: sandbox.env('kubectl') }).done).toExitWith(0);
  return accountToken(sandbox);
}

export async function accountToken(sandbox) {
  const path = '/api/v1/namespaces/drainward/serviceaccounts/drainward/token';
  const { token } = (await sandbox.api.request('POST', path, { spec: { expirationSeconds: 36_000 } })).status;
  const state = '/api/v1/namespaces/kube-system/configmaps/drainward-state?dryRun=All';
  const trespass = ['PATCH', state, { metadata: { labels: { a: 'b' } } }, 'application/merge-patch+json'];
  await waitForAnswer(sandbox, token, trespass, ({ status, text }) =>
    HAS_POLICIES ? text.includes('drainward may') : status === 200,
  );
  return { token };
}

/** An account with the rights of this ClusterRole, and no others. */
export async function accountWith(sandbox, name, role) {
  const { api } = sandbox;
  await api.create('serviceaccounts', { metadata: { name } });
  await api.create('clusterrolebindings', {
    metadata: { name },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: role },
    subjects: [{ kind: 'ServiceAccount', name, namespace: 'default' }],
  });
  const path = `/api/v1/namespaces/default/serviceaccounts/${name}/token`;
  const { token } = (await api.request('POST', path, { spec: { expirationSeconds: 36_000 } })).status;
  await waitForAnswer(sandbox, token, ['GET', '/api/v1/nodes/no-such-node'], ({ status }) => status === 404);
  return { token };
}

const BY_HAND = 'plan check drain roll finish fence undo pause resume freeze thaw status history'.split(' ');

export function checkerSettings(config) {
  const milliseconds = (key) => (config[key] ? parseDuration(config[key]) : undefined);
  return {
    ...config,
    ...checkerTimings(),
    overdueAfterMs: milliseconds('overdueAfter'),
    volumeDetachTimeoutMs: milliseconds('volumeDetachTimeout'),
    maxDrainTimeMs: milliseconds('maxDrainTime'),
    surgeTimeoutMs: milliseconds('surgeTimeout'),
    fenceAfterMs: milliseconds('fenceAfter'),
    waitForJobsMs: milliseconds('waitForJobs'),
    maintenanceLeadMs: milliseconds('maintenanceLead'),
  };
}

/**
 * One sandbox for a test file. Commands run as the installed service account, unless `installed` is false. It may
 * be the configuration to install with. With `byHand`, the commands for people run under the ClusterRole for people.
 * After each test the safety checker judges all that happened, and the cluster is reset.
 */
export async function useSandbox({ installed = {}, byHand = false, ...options } = {}) {
  const sandbox = await sandboxForFile(options);
  const identity = installed ? await installAccount(sandbox, installed) : 'drainward';
  const person = byHand ? await accountWith(sandbox, 'on-call', 'drainward-operator') : identity;
  await sandbox.keepAsBaseline();
  await sandbox.reset();
  let config = {};
  let expected = {};
  let cleanups = [];
  let files = 0;

  afterEach(async () => {
    try {
      for (const cleanup of cleanups.reverse()) await cleanup();
      expect(await checkSafety(sandbox, { ...checkerSettings(config), ...expected })).toEqual([]);
      expect(sandbox.faults).toEqual([]);
    } finally {
      [config, expected, cleanups] = [{}, {}, []];
      await sandbox.reset();
    }
  });

  const file = (content) => sandbox.plane.workspace.write(`input-${++files}`, content);
  function start(args, { as = BY_HAND.includes(args[0]) ? person : identity, env = {}, ...rest } = {}) {
    const run = startCli([...args, '--config', file(config)], {
      env: { ...sandbox.env(as), ...env },
      ...rest,
    });
    cleanups.push(() => {
      run.child.abandon();
      return run.done.catch(() => {});
    });
    return run;
  }
  const cli = (args, more = {}) => start(args, more).done;
  const isProduct = ({ user }) => user.startsWith('system:serviceaccount:') || user === 'drainward';
  const requests = async () => (await sandbox.audit.read()).filter(isProduct);
  const writes = async () =>
    (await requests()).filter(
      ({ isWrite, isDryRun, resource }) => isWrite && !isDryRun && !resource.endsWith('reviews'),
    );
  const read = ({ name }) => sandbox.api.find('nodes', name);

  return {
    sandbox,
    identity,
    person,
    aws: sandbox.aws,
    api: sandbox.api,
    add: sandbox.add,
    nodes: sandbox.nodes,
    openshift: sandbox.openshift,
    file,
    start,
    cli,
    requests,
    writes,
    read,
    handle: (event, ...args) => cli(['handle', file(event), ...args]),
    startHandling: (event, ...args) => start(['handle', file(event), ...args]),
    /** Proxies that `decide` governs, and the options that send a command through them. */
    async through(decide) {
      const proxies = await startProxies(sandbox, decide);
      cleanups.push(proxies.stop);
      return {
        proxies,
        options: { as: { ...identity, server: proxies.cluster.url }, env: { AWS_ENDPOINT_URL: proxies.aws.url } },
      };
    },
    /** When a pod's kubelet did or saw something. */
    timeOf: (pod, event) => sandbox.kubelets.journal.find((it) => it.pod.endsWith(`/${pod}`) && it.event === event)?.at,
    configure: (values) => Object.assign(config, values),
    /** Tells the checker what the configuration does not. */
    expecting: (values) => Object.assign(expected, values),
    onCleanup: (cleanup) => cleanups.push(cleanup),
    isCordoned: async (node) => (await read(node))?.spec.unschedulable === true,
    record: async (node) => JSON.parse((await read(node)).metadata.annotations['drainward/record'] ?? 'null'),
    /** Sorted names of the pods on a node. */
    podsOn: async ({ name }) =>
      (await sandbox.api.list('pods', { fieldSelector: `spec.nodeName=${name}` }))
        .map((pod) => pod.metadata.name)
        .sort(),
    /** The product's evictions and deletions of pods, refused ones too. */
    removals: async () => (await writes()).filter(({ resource, verb }) => resource === 'pods' && verb !== 'patch'),
    journal: (event) => sandbox.kubelets.journal.filter((entry) => entry.event === event),
    calls: (action) => sandbox.aws.calls.filter((call) => call.action === action),
    /**
     * Waits for the last taint that a silent node gets. Before Kubernetes 1.26, that write can undo one of ours that is
     * made at the same moment.
     */
    async outwaitNodeController(node) {
      if (isAtLeast(26)) return;
      await waitFor(async () => (await read(node)).spec.taints?.some(({ effect }) => effect === 'NoExecute'));
    },
    /** Takes a right from the account, and waits until the API server knows. */
    async withoutRight(verb, resource) {
      await sandbox.api.update('clusterroles', 'drainward', (role) => {
        role.rules = role.rules.filter(
          ({ resources, verbs }) => !resources.includes(resource) || !verbs.includes(verb),
        );
      });
      const [kind, part = ''] = resource.split('/');
      const canI = () =>
        sandbox.kubectl(['auth', 'can-i', verb, kind, `--subresource=${part}`, '-A'], { as: identity });
      await expect.poll(async () => (await canI()).stdout).toMatch(/^no/);
    },
    /** Lets a runner have the time in which it would do the wrong thing. */
    linger: (milliseconds = 2500) => sleep(milliseconds),
  };
}

export const secondsAgo = (seconds) => new Date(Date.now() - seconds * 1000);
export const names = (entries) => entries.map(({ name }) => name);
