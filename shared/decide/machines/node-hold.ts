// A machine controller deletes the Node as soon as its instance has gone. The out-of-service taint then has no Node to
// go on, and a wedged pod's volume stays attached for six minutes. So our finalizer keeps the Node until its volumes
// are free.
import type { Node } from '../../model/cluster.js';
import type { FinalizerAction, Snapshot } from '../../model/decision.js';
import { KEYS } from '../../names.js';
import { isDead } from '../facts/instances.js';

export function isHeld(node: Node | undefined): boolean {
  return node?.finalizers.includes(KEYS.volumes) === true;
}

/**
 * The write that adds our finalizer, if a volume is still attached. It must come before the controller is allowed to go
 * on.
 */
export function holdNode({ node, contents, cannotHoldNode, proof }: Snapshot): FinalizerAction | undefined {
  if (!node || isHeld(node) || node.deletedAt !== undefined || cannotHoldNode || isDead(proof)) return undefined;
  // The Node's list of attached volumes can lag behind its kubelet's list of those in use.
  const volumes = contents?.attachments.length ?? node.attachedVolumes.length + node.mountCount;
  return volumes > 0 ? { kind: 'add-node-finalizer', node, finalizer: KEYS.volumes } : undefined;
}

export function unholdNode(node: Node | undefined): FinalizerAction | undefined {
  return node && isHeld(node) ? { kind: 'remove-node-finalizer', node, finalizer: KEYS.volumes } : undefined;
}

/** When our finalizer is removed from a deleted Node, whether or not its volumes are free. */
export function holdEndsAt({ node, config }: Pick<Snapshot, 'node' | 'config'>): number | undefined {
  return isHeld(node) && node?.deletedAt !== undefined ? node.deletedAt + config.volumeDetachTimeout : undefined;
}
