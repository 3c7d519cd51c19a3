import { expect } from 'vitest';
import { isReady } from '../../sandbox/api/objects.js';

export const OWNERS_SANDBOX = { openshift: true, otherMachines: 'v1beta2', owners: true };
export const OWNERS_CONFIG = { remoteRolls: true, machineKinds: ['openshift', 'cluster-api'] };
export const KINDS = ['group', 'machineSet', 'machineDeployment'];
export const ZONES = ['us-east-1a', 'us-east-1b', 'us-east-1c'];

let count = 0;

/** A pool with no room to spare: each node runs one replica of its Deployment, and a daemon. */
export async function stagePool(sandbox, kind, { size = 2, startMs = 0, ...options } = {}) {
  const { pools, add, openshift, machines } = sandbox;
  const name = options.name ?? `pool-${++count}`;
  if (kind === 'machineSet') openshift.machineController.start();
  if (kind === 'machineDeployment') machines.clusterApi.start();
  const pool = await pools[kind]({ name, size, allocatable: { cpu: '1' }, ...options });
  const spec = { nodeSelector: { pool: name } };
  await Promise.all([
    add.deployment({ name, replicas: size, requests: { cpu: '1' }, startMs, spec }),
    add.daemonSet({ name: `${name}-daemon`, nodeCount: size, startMs, spec }),
  ]);
  const old = pool.nodes.map(({ instanceId }) => instanceId);
  return Object.assign(pool, {
    name,
    roll: (...flags) => ['roll', '-l', `pool=${name}`, ...flags],
    /** Its size, how many of its first instances and of its later ones live, and how many replicas are Ready. */
    state: () => ({
      size: pool.size,
      old: pool.instances.filter(({ id }) => old.includes(id)).length,
      fresh: pool.instances.filter(({ id }) => !old.includes(id)).length,
      ready: add.podsOf(name).filter((pod) => isReady(pod) && !pod.metadata.deletionTimestamp).length,
    }),
  });
}

export const replaced = (size) => ({ size, old: 0, fresh: size, ready: size });
export const asBefore = (size) => ({ size, old: size, fresh: 0, ready: size });

/** Nothing of a roll is left on the pool's nodes, Machines and owner. */
export async function expectNoMarks(pool, message = undefined) {
  const objects = () => [pool.owner, ...pool.instances.flatMap(({ id }) => [pool.nodeOf(id), pool.machineOf?.(id)])];
  const marks = () =>
    objects().flatMap((object) => {
      const { metadata: { labels, annotations } = {}, spec } = object ?? {};
      return (
        JSON.stringify([labels, annotations, spec?.taints, spec?.unschedulable && 'drainward']).match(
          /drainward[\w/-]*|scale-down-disabled/g,
        ) ?? []
      );
    });
  await expect.poll(marks, { message }).toEqual([]);
}
