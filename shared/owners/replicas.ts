import { machineObject } from '../decide/facts/machine-kinds.js';
import { isTransient, messageOf } from '../errors.js';
import { unless } from '../kubernetes/answer.js';
import { pathUnder } from '../kubernetes/paths.js';
import type { WireObject } from '../kubernetes/wire.js';
import type { Machine } from '../model/cluster.js';
import { type Member, type NodeOwner, type OwnerAddress, ownerObject } from '../model/owner.js';
import { KEYS } from '../names.js';
import type { OwnerApi, OwnerQuery } from './api.js';

// What the owners of Machines share. Their size is `spec.replicas`.

export interface WireOwner extends WireObject {
  readonly spec?: { readonly replicas?: number };
}

export function ownerPath({ kind, apiVersion, namespace, name }: OwnerAddress): string {
  return pathUnder(`/apis/${apiVersion}`, `${kind}s`, { namespace, name });
}

export function machinesOf({ address, machines }: OwnerQuery): Machine[] {
  return machines.filter(({ owner }) => owner && ownerObject(owner) === ownerObject(address));
}

export function memberFor(machine: Machine): Member {
  const { uid: id, instanceId, zone, deletedAt, deleteMark, trouble, hasFailed } = machine;
  const state = deletedAt === undefined ? 'live' : 'ended';
  return {
    id,
    name: machineObject(machine),
    instanceId,
    zone,
    state,
    isMarked: deleteMark !== undefined,
    trouble,
    hasFailed,
  };
}

export function readReplicas(
  address: OwnerAddress,
  { metadata, spec }: WireOwner,
): Omit<NodeOwner, 'members' | 'counted'> {
  const keys = Object.keys(metadata?.annotations ?? {});
  return {
    address,
    size: spec?.replicas ?? 1,
    min: 0,
    max: Number.POSITIVE_INFINITY,
    tokens: keys.flatMap((key) => (key.startsWith(KEYS.extra) ? key.slice(KEYS.extra.length) : [])),
    version: metadata?.resourceVersion,
  };
}

export const BY_REPLICAS: Omit<OwnerApi, 'read'> = {
  /** The token changes in the same write as the size, so it tells afterwards whether the write was made. */
  async send({ kube }, { address, size, version }, { kind, token }) {
    const patch = {
      metadata: { resourceVersion: version, annotations: { [KEYS.extra + token]: kind === 'grow' ? 'true' : null } },
      spec: kind === 'forget' ? undefined : { replicas: size + (kind === 'grow' ? 1 : -1) },
    };
    return kube
      .patch(ownerPath(address), patch)
      .catch(unless(404, 409, 429))
      .then(
        (written) => ({ kind: written ? 'done' : 'not-now' }),
        (error: unknown) => ({ kind: isTransient(error) ? 'lost' : 'refused', message: messageOf(error) }),
      );
  },

  async tryRights({ kube }, { address, size, version }) {
    const patch = { metadata: { resourceVersion: version }, spec: { replicas: size + 1 } };
    await kube.patch(`${ownerPath(address)}?dryRun=All`, patch).catch(unless(409));
  },
};
