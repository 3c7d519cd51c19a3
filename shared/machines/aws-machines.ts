// Cluster API's AWS provider works on an AWSMachine only through its Machine. Once that has gone, nothing removes the
// AWSMachine's finalizer.
import { unless } from '../kubernetes/answer.js';
import type { Kube } from '../kubernetes/client.js';
import { fieldIs, pathUnder } from '../kubernetes/paths.js';
import { timeOf, type WireObject } from '../kubernetes/wire.js';
import type { Blocker } from '../model/blocker.js';
import type { Machine } from '../model/cluster.js';
import { CLUSTER_API } from '../names.js';

const API = `/apis/${CLUSTER_API.infrastructureGroup}/v1beta2`;

function noteOn(key: string, since: number): Blocker {
  return { kind: 'aws-machine-left', object: `awsmachine/${key}`, since };
}

/** The AWSMachines that are deleting, and that belong to none of these Machines. */
export async function findLeftAwsMachines(kube: Kube, machines: readonly Machine[]): Promise<Blocker[]> {
  const owned = new Set(machines.map(({ namespace, awsMachine }) => `${namespace}/${awsMachine}`));
  const noteIfLeft = ({ metadata }: WireObject): Blocker | undefined => {
    const [key, since] = [`${metadata?.namespace}/${metadata?.name}`, timeOf(metadata?.deletionTimestamp)];
    return since === undefined || owned.has(key) ? undefined : noteOn(key, since);
  };
  const path = pathUnder(API, 'awsmachines', {});
  return (await kube.list(path, noteIfLeft, { metadataOnly: true }).catch(unless(404)))?.items ?? [];
}

/** The AWSMachine of a Machine whose finalizer has just been removed. If it cannot be read, it is taken to be there. */
export async function findLeftBehind(kube: Kube, { namespace, awsMachine }: Machine): Promise<Blocker | undefined> {
  if (!awsMachine) return undefined;
  const isHeld = ({ metadata }: WireObject): boolean => Boolean(metadata?.finalizers?.length);
  const query = { fieldSelector: fieldIs('metadata.name', awsMachine), metadataOnly: true };
  const stays = await kube
    .list(pathUnder(API, 'awsmachines', { namespace }), isHeld, query)
    .catch(unless(404))
    .then(
      (listed) => listed?.items.includes(true),
      () => true,
    );
  return stays ? noteOn(`${namespace}/${awsMachine}`, kube.now()) : undefined;
}
