import type { Machine, Node } from '../model/cluster.js';
import { OURS } from '../names.js';
import { isoTime, shortened } from '../printable.js';
import type { Kube } from './client.js';
import { pathOf } from './paths.js';

export interface Notice {
  readonly reason: string;
  readonly message: string;
  readonly isWarning: boolean;
}

/** A Kubernetes Event, which `kubectl describe` shows with its object. */
export async function postNotice(
  kube: Kube,
  object: Node | Machine,
  { reason, message, isWarning }: Notice,
): Promise<void> {
  const { name, uid } = object;
  const involvedObject =
    'apiVersion' in object
      ? {
          apiVersion: object.apiVersion,
          kind: object.kind === 'karpenter' ? 'NodeClaim' : 'Machine',
          namespace: object.namespace,
          name,
          uid,
        }
      : { apiVersion: 'v1', kind: 'Node', name, uid };
  const time = isoTime(kube.now());
  await kube.create(pathOf('events', { namespace: involvedObject.namespace ?? 'default' }), {
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { generateName: `${OURS}-` },
    involvedObject,
    reason,
    message: shortened(message, 1000),
    type: isWarning ? 'Warning' : 'Normal',
    source: { component: OURS },
    firstTimestamp: time,
    lastTimestamp: time,
    count: 1,
  });
}
