import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { leanPodReader } from '../../shared/kubernetes/lean-pods.js';
import { readPod } from '../../shared/kubernetes/read-pod.js';
import { readVolume, volumesOfClaims } from '../../shared/kubernetes/volumes.js';
import { estimatorFor } from '../../shared/preview/pure/fit/index.js';
import { doubtsAbout } from '../../shared/preview/pure/fit-words.js';
import { foresee } from '../../shared/preview/pure/foresight.js';
import { foretellOutages } from '../../shared/preview/pure/outages.js';
import { aBudget, aCause, aNode, aPod, aSnapshot } from '../support/builders.js';

const [HOST, ZONE] = ['kubernetes.io/hostname', 'topology.kubernetes.io/zone'];

const node = (name, { zone = name, cpu = 4, labels = {}, ...changes } = {}) =>
  aNode(name, {
    labels: { [HOST]: name, [ZONE]: `zone-${zone}`, ...labels },
    allocatable: { pods: 110, cpu },
    ...changes,
  });

const cpus = (cpu, more = {}) => ({ resources: { requests: { cpu: String(cpu) } }, ...more });
const needing = (cpu) => ({ containers: [cpus(cpu)] });

/** `web-1` belongs to `web`, and is labelled so. */
function pod(name, on, spec = {}, changes = {}) {
  const app = name.split('-')[0];
  const labels = { app, 'pod-template-hash': 'h' };
  const metadata = { name, namespace: 'shop', labels };
  const { requests, placement, nodeSelector, tolerations, claims } = readPod({ metadata, spec });
  const owner = { kind: 'ReplicaSet', name: app, uid: app };
  return aPod(name, { node: on, labels, owner, requests, placement, nodeSelector, tolerations, claims, ...changes });
}

const term = (app, topologyKey, more = {}) => ({ labelSelector: { matchLabels: { app } }, topologyKey, ...more });
const required = (...terms) => ({ requiredDuringSchedulingIgnoredDuringExecution: terms });
const apart = (...args) => ({ affinity: { podAntiAffinity: required(term(...args)) } });
const near = (...args) => ({ affinity: { podAffinity: required(term(...args)) } });
const spread = (key, more = {}) => ({
  topologySpreadConstraints: [term('web', key, { maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule', ...more })],
});
const port = (more = {}) => ({ containers: [{ ports: [{ hostPort: 80, ...more }] }] });
const claiming = (claimName) => ({ volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }] });

function storageOf(volumes, limits = {}) {
  const claims = Object.keys(volumes).map((name) => ({
    key: `shop/${name}`,
    volume: name,
    isEphemeral: name === 'own',
  }));
  const read = Object.entries(volumes).map(([name, { labels, ...spec }]) => [
    name,
    readVolume({ metadata: { labels }, spec: { csi: { driver: 'ebs.csi.aws.com', volumeHandle: name }, ...spec } }),
  ]);
  return { volumesByClaim: volumesOfClaims(claims, new Map(read)), limits: new Map(Object.entries(limits)) };
}
const only = (key, value) => ({
  nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: 'In', values: [value] }] }] } },
});

/** Drains node `a`. `how` has more of the move, by workload. */
function drain(pods, { nodes = [node('a'), node('b')], storage = storageOf({}), how = {} } = {}) {
  const leaving = pods.filter((it) => it.node === 'a' && it.owner?.kind !== 'DaemonSet');
  return estimatorFor({ nodes, pods, storage })(leaving.map((it) => ({ pod: it, ...how[it.labels.app] })));
}
const misfitsOf = (...args) => drain(...args).misfits.map(({ why, where }) => `${why}, ${where}`);

describe('where a pod can go', () => {
  const reserved = { taints: [{ key: 'reserved', effect: 'NoSchedule' }] };
  const daemon = { owner: { kind: 'DaemonSet', name: 'agent', uid: 'agent' } };
  const withB = (changes) => ({ nodes: [node('a'), node('b', changes)] });
  const both = (spec, other = spec) => [pod('web-1', 'a', spec), pod('web-2', 'b', other)];
  const one = (spec) => [pod('web-1', 'a', spec)];
  const disk = (volume, limits) => ({ storage: storageOf({ data: volume, own: volume }, limits) });
  const oneDisk = { b: { 'ebs.csi.aws.com': 1 } };
  const elsewhere = (spec) => [pod('web-1', 'a', spec), pod('web-2', 'b', {}, { namespace: 'other' })];

  it.each([
    ['a cordoned node', one(), withB({ isCordoned: true }), 'no node, new-node'],
    ['a taint', one(), withB(reserved), 'taints, new-node'],
    ['a taint on its own node too', one(), { nodes: [node('a', reserved), node('b', reserved)] }, 'taints, nowhere'],
    ['its own host name', one({ nodeSelector: { [HOST]: 'a' } }), {}, 'selector, this-node'],
    ['tolerating the cordon', one({ nodeSelector: { [HOST]: 'a' }, tolerations: [{ operator: 'Exists' }] }), {}],
    ['room for one of two', [...one(needing(3)), pod('web-2', 'a', needing(3))], {}, 'requests, new-node'],
    ['the number of pods', both(), withB({ allocatable: { pods: 1 } }), 'requests, new-node'],
    ['no request on an overcommitted node', both(needing(0), needing(9)), {}],
    ['an extended resource', one({ containers: [{ resources: { requests: { gpu: '1' } } }] }), {}, 'requests, nowhere'],
    ['a host port', both(port()), {}, 'host port, new-node'],
    ['a host port on every address', both(port(), port({ hostIP: '10.0.0.1' })), {}, 'host port, new-node'],
    ['a host port on another address', both(port({ hostIP: '10.0.0.2' }), port({ hostIP: '10.0.0.1' })), {}],
    ['a host port of another protocol', both(port(), port({ protocol: 'UDP' })), {}],
    ['a zonal volume', one(claiming('data')), disk(only(ZONE, 'zone-a')), 'volume zone, new-node'],
    [
      "a volume's zone label",
      one(claiming('data')),
      disk({ labels: { [ZONE]: 'zone-a__zone-c' } }),
      'volume zone, new-node',
    ],
    ['a local volume', one(claiming('data')), disk(only(HOST, 'a')), 'volume zone, this-node'],
    ['an ephemeral volume', one(claiming('own')), disk(only(HOST, 'a'))],
    ['room for a volume', one(claiming('data')), disk({}, oneDisk)],
    [
      'no room for a volume',
      one(claiming('data')),
      { ...disk({}, oneDisk), ...withB({ attachedVolumes: ['kubernetes.io/csi/ebs.csi.aws.com^other'] }) },
      'volume limit, new-node',
    ],
    ['anti-affinity', both(apart('web', HOST)), {}, 'anti-affinity, new-node'],
    ["another pod's anti-affinity", both({}, apart('web', HOST)), {}, 'anti-affinity, new-node'],
    ['anti-affinity to its own zone', one(apart('web', ZONE)), withB({ zone: 'a' })],
    ['anti-affinity in another namespace', elsewhere(apart('web', HOST)), {}],
    [
      'anti-affinity in all namespaces',
      elsewhere(apart('web', HOST, { namespaceSelector: {} })),
      {},
      'anti-affinity, new-node',
    ],
    ['anti-affinity to other revisions', both(apart('web', HOST, { mismatchLabelKeys: ['pod-template-hash'] })), {}],
    ['affinity to a pod that moves too', [...one(near('db', HOST)), pod('db-1', 'a')], {}],
    ['affinity to itself', one(near('web', ZONE)), {}],
    ['affinity to a daemon', [...one(near('agent', HOST)), pod('agent-1', 'a', {}, daemon)], {}, 'affinity, new-node'],
    ['a spread that counts the drained node', both(spread(HOST)), {}, 'spread, new-node'],
    ['a spread that honours taints', both(spread(HOST, { nodeTaintsPolicy: 'Honor' })), {}],
    ['too few domains', both(spread(ZONE, { nodeTaintsPolicy: 'Honor', minDomains: 2 })), {}, 'spread, new-node'],
    ['a spread with slack', both(spread(HOST, { maxSkew: 2 })), {}],
    ['a soft spread', both(spread(HOST, { whenUnsatisfiable: 'ScheduleAnyway' })), {}],
  ])('with %s', (_, pods, cluster, misfit = undefined) => {
    expect(misfitsOf(pods, cluster)).toEqual(misfit ? [misfit] : []);
  });

  it('is not on another node that leaves too, even if no pod leaves that one', () => {
    const pods = one();
    const estimate = estimatorFor({ nodes: [node('a'), node('b')], pods, storage: storageOf({}) });
    expect(estimate([{ pod: pods[0] }], ['b']).misfits).toMatchObject([{ why: 'no node' }]);
  });

  const sidecar = cpus(1, { restartPolicy: 'Always' });
  it.each([
    [{ containers: [cpus(1), cpus(2)], initContainers: [cpus(2)] }, 3],
    [{ containers: [cpus(1)], initContainers: [cpus(3)], overhead: { cpu: '1' } }, 4],
    [{ containers: [cpus(1)], initContainers: [sidecar, cpus(3)] }, 4],
    [{ containers: [cpus(1)], initContainers: [cpus(3), sidecar] }, 3],
    [{ containers: [cpus(1)], ...cpus(5) }, 5],
  ])('adds up the requests of %j', (spec, cpu) => expect(readPod({ spec }).requests).toEqual({ cpu }));

  it('keeps nothing for a pod with no such rule, and one copy for the replicas that have one', () => {
    const [plain, first, second] = [needing(1), spread(HOST), spread(HOST)]
      .map((spec) => ({ spec }))
      .map(leanPodReader());
    expect(plain.placement).toBeUndefined();
    expect(first.placement.spread).toHaveLength(1);
    expect(second.placement).toBe(first.placement);
  });
});

describe('whether the drain ends', () => {
  const budgeted = (allowed = 1) => ({ budget: aBudget('web', { allowed, healthy: 1 + allowed }) });
  const surged = { surge: { most: 1, isAlways: false } };
  const replicas = (count, spec, changes) =>
    Array.from({ length: count }, (_, at) => pod(`web-${at}`, 'a', spec, changes));
  const stallsOf = (...args) =>
    drain(...args).stalls.map(({ cause, isLikely }) => `${cause?.why}${isLikely ? '' : ', if unlucky'}`);

  it('stalls only once more replacements lack a node than the budget can bear', () => {
    const cluster = (allowed) => ({ nodes: [node('a'), node('b', { cpu: 1 })], how: { web: budgeted(allowed) } });
    expect(stallsOf(replicas(2, needing(1)), cluster(1))).toEqual([]);
    expect(stallsOf(replicas(3, needing(1)), cluster(1))).toEqual(['requests']);
    expect(stallsOf(replicas(3, needing(1)), cluster(2))).toEqual([]);
  });

  it.each([2, 20])('stalls if %i other pods could get to the room first', (count) => {
    const others = Array.from({ length: count }, (_, at) => pod(`batch-${at}`, 'a', needing(4 / count)));
    expect(stallsOf([...replicas(2, needing(1)), ...others], { how: { web: budgeted() } })).toEqual([
      'requests, if unlucky',
    ]);
  });

  it('stalls if the scheduler could put a pod where the one that must follow it has no room', () => {
    const pods = [...replicas(2, { ...near('db', HOST), ...needing(1) }), pod('db-1', 'a')];
    const nodes = [node('a'), node('b'), node('c', { cpu: 0.5 })];
    expect(stallsOf(pods, { nodes, how: { web: budgeted() } })).toEqual(['affinity, if unlucky']);
  });

  it('stalls on an EBS volume that a pod which has not left yet shares', () => {
    const storage = storageOf({ data: { accessModes: ['ReadWriteOnce'] } });
    expect(stallsOf(replicas(2, claiming('data')), { storage, how: { web: budgeted() } })).toEqual(['volume in use']);
  });

  it('stalls on a StatefulSet that would not replace a pod', () => {
    const owner = { kind: 'StatefulSet', name: 'web', uid: 'web' };
    const [first, ...rest] = replicas(3, {}, { owner });
    const pods = [{ ...first, node: 'b', isReady: false }, ...rest];
    expect(stallsOf(pods, { how: { web: budgeted() } })).toEqual(['ordinal']);
  });

  it('counts the old pod against its surge, unless the rule goes by the hash that it loses', () => {
    const cluster = { nodes: [node('a'), node('b', { zone: 'a' })], how: { web: surged } };
    const byHash = { labelSelector: { matchLabels: { 'pod-template-hash': 'h' } } };
    expect(stallsOf(replicas(1, apart('web', ZONE)), cluster)).toEqual(['anti-affinity']);
    expect(stallsOf(replicas(1, spread(ZONE, byHash)), cluster)).toEqual([]);
  });

  it('relies on a new node only where an autoscaler is seen, and a new node would do', () => {
    const autoscaler = (on, name = 'aws-cluster-autoscaler') =>
      pod('scaler-1', on, needing(1), { labels: { 'app.kubernetes.io/name': name } });
    const outcome = (spec, more, labels = {}) => {
      const nodes = [node('a', { labels }), node('b', { cpu: 0 })];
      const { stalls, awaitingNodes } = drain([...replicas(2, spec), ...more], { nodes, how: { web: budgeted() } });
      return [stalls.length, awaitingNodes.length];
    };
    expect(outcome(needing(1), [])).toEqual([1, 0]);
    expect(outcome(needing(1), [autoscaler('b')])).toEqual([0, 1]);
    expect(outcome(needing(1), [], { 'karpenter.sh/nodepool': 'main' })).toEqual([0, 1]);
    expect(outcome(needing(1), [autoscaler('b', 'cluster-autoscaler-operator')])).toEqual([1, 0]);
    expect(outcome(needing(1), [autoscaler('a')])).toEqual([1, 0]);
    expect(outcome({ nodeSelector: { [HOST]: 'a' } }, [autoscaler('b')])).toEqual([1, 0]);
  });

  it('passes no drain that some order and choice of nodes would stall', () => {
    /** Tries them all the long way. The budget waits for every replacement but the last. */
    const canStall = (free, others, size, left) =>
      left > 1 &&
      (free.every((room) => room < size) ||
        free.some((room, at) => {
          const after = (taken) => free.with(at, room - taken);
          return (
            (room >= size && canStall(after(size), others, size, left - 1)) ||
            others.some((cpu, n) => room >= cpu && canStall(after(cpu), others.toSpliced(n, 1), size, left))
          );
        }));
    const check = (free, others, size, count) => {
      const nodes = [node('a'), ...free.map((cpu, at) => node(`n${at}`, { cpu }))];
      const pods = [...replicas(count, needing(size)), ...others.map((cpu, at) => pod(`job-${at}`, 'a', needing(cpu)))];
      const { stalls } = drain(pods, { nodes, how: { web: budgeted() } });
      expect(stalls.length > 0).toBe(canStall(free, others, size, count));
    };
    const upTo = (max) => fc.integer({ min: 1, max });
    const some = (max) => fc.array(upTo(max), { minLength: 1, maxLength: 3 });
    fc.assert(fc.property(some(6), some(3), upTo(3), upTo(3), check), { seed: 20_270_104, numRuns: 200 });
  });

  it('says what it cannot know', () => {
    const pods = [
      pod('gpu-1', 'a', { schedulerName: 'volcano' }),
      pod('dns-1', 'a', { priority: 1000, ...needing(9) }),
      pod('web-1', 'a', apart('web', HOST, { namespaceSelector: { matchLabels: { team: 'x' } } })),
    ];
    expect(doubtsAbout(pods, drain(pods))).toEqual([
      expect.stringContaining('shop/dns may make room by preempting others'),
      expect.stringContaining('shop/gpu can go is not fully known, because another scheduler'),
      expect.stringContaining('shop/web can go is not fully known, because their affinity picks namespaces'),
    ]);
  });
});

describe('outages', () => {
  function snapshotOf(pods, { services = [], ...rest } = {}) {
    const snapshot = aSnapshot({ pods: pods.filter((it) => it.node === 'a'), ...rest });
    const byWorkload = new Map();
    for (const it of pods) {
      const name = `deployment/shop/${it.labels.app}`;
      byWorkload.set(name, [...(byWorkload.get(name) ?? []), it]);
    }
    snapshot.contents.workloads.set('shop', {
      pods: byWorkload,
      services,
      controllers: {
        deployments: [{ uid: 'd', replicas: 1, maxSurge: 1 }],
        replicaSets: [{ uid: 'web', deploymentUid: 'd', selectsOnHash: true }],
      },
      surroundings: { hashUsers: [], shareableClaims: new Set() },
    });
    return snapshot;
  }

  const [web1, web2, web3] = [pod('web-1', 'a'), pod('web-2', 'a'), pod('web-3', 'b')];
  const bare = pod('tool-1', 'a', {}, { owner: undefined });
  const agent = pod('agent-1', 'a', {}, { owner: { kind: 'DaemonSet', name: 'agent' } });
  it.each([
    ['all on the node, though their owner has more', [web1, web2], undefined, [undefined]],
    ['a bare pod', [bare], undefined, [undefined]],
    ['on another node too', [web1, web3], undefined, []],
    ['a daemon too', [web1, agent], undefined, []],
    ['under a budget that makes them take turns', [web1, web2], 1, []],
    ['under a budget that has room for both', [web1, web2], 2, [undefined]],
    ['under a budget that holds them', [web1, web2], 0, ['shop/web']],
  ])('of a Service whose endpoints are %s', (_, behind, allowed, heldBy) => {
    const endpoints = behind.map(({ name, node }) => ({ pod: name, node }));
    const snapshot = snapshotOf([web1, web2, web3, bare, agent], {
      services: [{ object: 'service/shop/front', namespace: 'shop', endpoints }],
      budgets: allowed === undefined ? [] : [aBudget('web', { allowed })],
    });
    const outages = foretellOutages([web1, web2, bare], snapshot, { force: false });
    expect(outages.map((outage) => [outage.workload, outage.heldBy])).toEqual(
      heldBy.map((budget) => ['service/shop/front', budget]),
    );
  });

  it.each([
    [4, undefined],
    [0, { kind: 'stalls', message: expect.stringContaining('no other node has room') }],
  ])('are prevented by a surge only if the second copy has a place (%i CPUs)', (cpu, hindrance) => {
    const pods = [pod('web-1', 'a', needing(1))];
    const nodes = [node('a'), node('b', { cpu })];
    const snapshot = { ...snapshotOf(pods), nodes, node: nodes[0], incoming: [aCause('manual')] };
    const [{ outages }] = foresee([snapshot], estimatorFor({ nodes, pods, storage: storageOf({}) }));
    expect(outages.map((outage) => outage.hindrance)).toEqual([hindrance]);
  });
});
