import { updateNode } from '../kubernetes/nodes.js';
import type { Node } from '../model/cluster.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { decideEndOfDrain, type EndOfDrain } from './pure/undo.js';

/**
 * Removes a manual drain from the record, and returns the Node as it then is. The caller must check for a pause and for
 * a newer record.
 */
export async function endDrain(
  { kube }: Ports,
  observer: Observer,
  { uid }: Pick<Node, 'uid'>,
  options: EndOfDrain,
): Promise<Node | undefined> {
  for (;;) {
    const node = observer.nodes.get(uid);
    const update = node && decideEndOfDrain(node, options);
    if (!update) return node;
    const written = await updateNode(kube, update);
    if (written) observer.nodes.put(written);
    else await observer.reread(node);
  }
}
