import fc from 'fast-check';

export const HOST = 'kubernetes.io/hostname';
export const ZONE = 'topology.kubernetes.io/zone';
export const GPU = 'example.com/gpu';

const sometimes = (oneIn, arbitrary) => fc.option(arbitrary, { freq: oneIn, nil: undefined });
const rarely = (oneIn, arbitrary) =>
  fc.oneof({ weight: oneIn - 1, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary });
const list = (arbitrary, minLength, maxLength) => fc.array(arbitrary, { minLength, maxLength, size: 'max' });

const anyNode = fc.record({
  zone: fc.constantFrom('a', 'b', 'c'),
  cpu: fc.constantFrom(4, 6, 8, 12),
  pods: fc.constantFrom(4, 110, 110, 110),
  gpus: fc.constantFrom(0, 2, 3),
  attachments: fc.constantFrom(1, 2, 25),
  isTainted: rarely(8, fc.constant(true)),
});

/** Each gives the part of a pod's spec that brings one of the scheduler's rules into play. */
export const RULES = {
  none: () => ({}),
  'apart by node': ({ app }) => apart(app, HOST),
  'apart by zone': ({ app }) => apart(app, ZONE),
  'apart from another': ({ other }) => apart(other, HOST),
  'with another': ({ other }) => near(other, HOST),
  'in the zone of another': ({ other }) => near(other, ZONE),
  'with its own': ({ app }) => near(app, ZONE),
  'spread by node': ({ app }) => spread(app, HOST),
  'spread by zone': ({ app }) => spread(app, ZONE),
  'spread loosely': ({ app }) => spread(app, HOST, { maxSkew: 2, matchLabelKeys: ['pod-template-hash'] }),
  'spread over open nodes': ({ app }) => spread(app, ZONE, { nodeTaintsPolicy: 'Honor' }),
  'spread over three zones': ({ app }) => spread(app, ZONE, { maxSkew: 2, minDomains: 3 }),
  'host port': () => ({ main: { ports: [{ containerPort: 80, hostPort: 80 }] } }),
  gpu: () => ({ main: { resources: { limits: { [GPU]: '1' } } } }),
  'init container': () => ({ initContainers: [container('init', 3)] }),
  sidecar: () => ({ initContainers: [{ ...container('side', 1), restartPolicy: 'Always' }, container('init', 2)] }),
  overhead: () => ({ runtimeClassName: 'heavy', initContainers: [container('init', 2)] }),
  'tolerates taints': () => ({ tolerations: [{ key: 'reserved', operator: 'Exists' }] }),
  'tolerates the cordon': () => ({ tolerations: [{ operator: 'Exists' }] }),
  'zonal volumes': () => ({ volume: ZONE }),
  'local volumes': () => ({ volume: HOST }),
  'free volumes': () => ({ volume: 'anywhere' }),
};

const container = (name, cpu) => ({ name, image: 'none', resources: { requests: { cpu: String(cpu) } } });
const required = (app, topologyKey) => ({
  requiredDuringSchedulingIgnoredDuringExecution: [{ labelSelector: { matchLabels: { app } }, topologyKey }],
});
const apart = (app, key) => ({ affinity: { podAntiAffinity: required(app, key) } });
const near = (app, key) => ({ affinity: { podAffinity: required(app, key) } });
const spread = (app, topologyKey, more = {}) => ({
  topologySpreadConstraints: [
    { maxSkew: 1, topologyKey, whenUnsatisfiable: 'DoNotSchedule', labelSelector: { matchLabels: { app } }, ...more },
  ],
});

const anyWorkload = fc.record({
  rule: fc.constantFrom(...Object.keys(RULES)),
  replicas: fc.integer({ min: 1, max: 4 }),
  cpu: fc.constantFrom(0, 1, 1, 2),
  isStateful: rarely(5, fc.constant(true)),
  budget: sometimes(4, fc.constantFrom('one at a time', 'one at a time', 'two at a time', 'keep one', 'keep all')),
  /** How much it likes each node. That settles the scheduler's ties, so that a seed gives the same cluster again. */
  likes: fc.shuffledSubarray([90, 60, 30, 1], { minLength: 4 }),
  keepsPending: rarely(8, fc.constant(true)),
});

const anyCluster = fc.record({
  nodes: list(anyNode, 2, 4),
  workloads: list(anyWorkload, 2, 4),
  mode: fc.constantFrom('plain', 'plain', 'surge', 'surge', 'together', 'one budget'),
});

export function clusterFor(seed) {
  // The first samples of neighbouring seeds are much alike.
  const cluster = fc.sample(anyCluster, { seed: Math.imul(seed, 0x9e3779b1), numRuns: 2, unbiased: true })[1];
  const workloads = cluster.workloads.map((workload) => ({
    ...workload,
    // Without a surge, such a budget blocks the drain before the scheduler has any say.
    budget: workload.budget === 'keep all' && cluster.mode !== 'surge' ? 'one at a time' : workload.budget,
  }));
  return { ...cluster, workloads, seed, name: `seed-${seed}` };
}
