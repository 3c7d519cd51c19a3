import { taintsWith } from '../decide/facts/nodes.js';
import { isTransient } from '../errors.js';
import type { Node, RollMarks } from '../model/cluster.js';
import type { FinalizerAction, NodeUpdate } from '../model/decision.js';
import { writeNodeRecord } from '../model/record.js';
import { KEYS, OURS, UPSTREAM } from '../names.js';
import { allInOrder } from '../wait.js';
import { ApiFailure, unless } from './answer.js';
import type { Kube } from './client.js';
import { pathOf } from './paths.js';
import { type Pause, pauseAnnotations } from './pauses.js';
import { readNode } from './read.js';
import { rollMarksPatch } from './roll-marks.js';
import { sealOf } from './seal.js';
import type { WireNode } from './wire.js';

/** Applies only to the Node as it was read, so two runners cannot clash. Returns undefined if the Node has changed. */
async function patchNode(kube: Kube, node: Node, metadata: object, spec?: object): Promise<Node | undefined> {
  const patch = { metadata: { ...metadata, resourceVersion: node.version }, spec };
  const written = await kube.patch<WireNode>(pathOf('nodes', node), patch).catch(unless(404, 409));
  return written && readNode(written);
}

/** The UIDs of the Nodes whose last write changed the seal, and was refused. Their next write leaves the seal alone. */
const refusedSeals = new WeakMap<Kube, Set<string>>();

/**
 * The record changes in the same write as its seal and the cordon, label and taint, so a crash cannot leave one that the
 * record does not mention. Returns undefined if the caller must decide again: the Node has changed, or the seal may
 * have been refused, as it is by the admission policy of an older `install`.
 */
export async function updateNode(kube: Kube, update: NodeUpdate): Promise<Node | undefined> {
  const { node, record, cordon, exclude, outOfService } = update;
  const refused = refusedSeals.get(kube) ?? new Set();
  const seal = sealOf(record);
  const changesSeal = !refused.delete(node.uid) && seal !== node.labels[KEYS.seal];
  const labels = {
    ...(exclude !== undefined && { [UPSTREAM.excludeFromBalancers]: exclude ? OURS : null }),
    ...(changesSeal && { [KEYS.seal]: seal ?? null }),
  };
  const metadata = {
    annotations: { [KEYS.record]: record ? writeNodeRecord(record) : null },
    labels: Object.keys(labels).length > 0 ? labels : undefined,
  };
  const spec = {
    unschedulable: cordon === undefined ? undefined : cordon || null,
    taints: outOfService === undefined ? undefined : taintsWith(node, outOfService),
  };
  try {
    return await patchNode(kube, node, metadata, cordon === undefined && outOfService === undefined ? undefined : spec);
  } catch (error) {
    if (!changesSeal || !isRefusal(error)) throw error;
    refusedSeals.set(kube, refused.add(node.uid));
    return undefined;
  }
}

/** Says whether the seal was removed. It is not if the Node has changed, or if an admission rule refuses seals. */
export function removeSeal(kube: Kube, node: Node): Promise<boolean> {
  return patchNode(kube, node, { labels: { [KEYS.seal]: null } }).then(Boolean, (error: unknown) => {
    if (isRefusal(error)) return false;
    throw error;
  });
}

/** The server's words, if it refuses the caller a seal. It finds out by a dry run. */
export function findSealRefusal(kube: Kube, node: Node): Promise<string | undefined> {
  return kube.patch(`${pathOf('nodes', node)}?dryRun=All`, { metadata: { labels: { [KEYS.seal]: 'probe' } } }).then(
    () => undefined,
    (error: unknown) => (isRefusal(error) ? error.said : unless(403, 404)(error)),
  );
}

function isRefusal(error: unknown): error is ApiFailure {
  return error instanceof ApiFailure && error.isFromAdmission && !isTransient(error);
}

export async function deleteNode(kube: Kube, node: Node): Promise<void> {
  await kube.delete(pathOf('nodes', node), { preconditions: { uid: node.uid } }).catch(unless(404, 409));
}

/** Pauses or resumes one node, and says whether that changed anything. */
export async function setNodePause(kube: Kube, node: Node, pause: Pause | undefined): Promise<boolean> {
  if ((node.pausedAt !== undefined) === (pause !== undefined)) return false;
  const annotations = pauseAnnotations(pause);
  await kube.patch(pathOf('nodes', node), { metadata: { uid: node.uid, annotations } });
  return true;
}

export function setNodeFinalizer(kube: Kube, { kind, node, finalizer }: FinalizerAction): Promise<Node | undefined> {
  const others = node.finalizers.filter((each) => each !== finalizer);
  return patchNode(kube, node, { finalizers: kind === 'add-node-finalizer' ? [...others, finalizer] : others });
}

export function setRollMarks(kube: Kube, node: Node, marks: RollMarks | undefined): Promise<Node | undefined> {
  return patchNode(kube, node, ...rollMarksPatch(node, marks));
}

/** A cordon with no record, as kubectl makes it. */
export async function cordonPlainly(kube: Kube, node: Node, { isDryRun }: { isDryRun: boolean }): Promise<Node> {
  const patch = { metadata: { uid: node.uid }, spec: { unschedulable: true } };
  return readNode(await kube.patch<WireNode>(pathOf('nodes', node) + (isDryRun ? '?dryRun=All' : ''), patch));
}

/** Clears `volumesInUse` on behalf of a dead kubelet. Returns undefined if the Node has changed since it was read. */
export async function clearMounts(kube: Kube, node: Node): Promise<Node | undefined> {
  const patch = { metadata: { resourceVersion: node.version }, status: { volumesInUse: null } };
  const written = await kube.patch<WireNode>(`${pathOf('nodes', node)}/status`, patch).catch(unless(404, 409));
  return written && readNode(written);
}

/** A strategic merge leaves the other conditions to their owners. Returns undefined if the Node has changed since it was read. */
export async function patchConditions(
  kube: Kube,
  node: Node,
  conditions: readonly object[],
): Promise<Node | undefined> {
  const written = await kube
    .request<WireNode>({
      method: 'PATCH',
      path: `${pathOf('nodes', node)}/status`,
      contentType: 'application/strategic-merge-patch+json',
      body: { metadata: { resourceVersion: node.version }, status: { conditions } },
    })
    .catch(unless(404, 409));
  return written && readNode(written);
}

/** Those of these Nodes that exist. */
export async function findNodes(kube: Kube, names: readonly string[]): Promise<Node[]> {
  const found = await allInOrder(names.map((name) => kube.find<WireNode>(pathOf('nodes', { name }))));
  return found.flatMap((wire) => (wire ? readNode(wire) : []));
}
