import type { Sandbox } from '../index.js';
import type { GroupPool } from '../pools/group-pool.js';

const ZONES = ['us-east-1a', 'us-east-1b', 'us-east-1c'];

export interface FullPool {
  /** A multiple of three. */
  readonly size: number;
  readonly bootMs: number;
  readonly startMs: number;
  readonly stopMs: number;
}

/** A StatefulSet of three, each of whose pods has a volume in a zone of its own. */
export async function addZonedDatabase(
  { add }: Sandbox,
  options: { startMs: number; stopMs: number },
  requests?: object,
): Promise<void> {
  const claims: string[] = [];
  for (const zone of ZONES) claims.push(await add.claim('data-db', { zone }));
  const storage = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const set = {
    ordinals: { start: Number(claims[0]?.split('-').at(-1)) },
    podManagementPolicy: 'Parallel',
    volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: storage }],
  };
  const volumeMounts = [{ name: 'data', mountPath: '/data' }];
  const containers = [{ name: 'main', image: 'none', volumeMounts, resources: { requests: { ...requests } } }];
  await add.statefulSet({ name: 'db', replicas: 3, ...options, set, spec: { containers } });
}

/**
 * The group `web`, in three zones and with no room to spare. Each node has room for two pods. One is a replica of `front`,
 * and the other is a database with a volume or the only replica of its Deployment. Each workload has a Service.
 */
export async function stageFullPool(sandbox: Sandbox, { size, bootMs, ...times }: FullPool): Promise<GroupPool> {
  const { add, pools } = sandbox;
  const pool = await pools.group({
    name: 'web',
    size,
    zones: ZONES,
    allocatable: { cpu: '2' },
    bootMs,
    hasHook: false,
  });
  const requests = { cpu: '1' };
  const apart = [{ labelSelector: { matchLabels: { app: 'front' } }, topologyKey: 'kubernetes.io/hostname' }];
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart } };
  await Promise.all([
    add.csiPlugin(),
    add.daemonSet({ name: 'ingress', ...times }),
    add.deployment({ name: 'front', replicas: size, requests, ...times, spec: { affinity } }),
  ]);
  await addZonedDatabase(sandbox, times, requests);
  const lone = Array.from({ length: size - 3 }, (_, index) => `lone-${index}`);
  await Promise.all(lone.map((name) => add.deployment({ name, requests, ...times })));
  for (const name of ['front', 'db']) await add.budget({ name, maxUnavailable: 1 });
  for (const name of ['front', 'db', 'ingress', ...lone]) await add.service(name);
  return pool;
}
