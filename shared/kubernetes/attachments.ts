import { Failure } from '../errors.js';
import type { Attachment } from '../model/cluster.js';
import { allInOrder } from '../wait.js';
import type { Kube, Listing, TableRow } from './client.js';
import { fieldIs, pathOf } from './paths.js';
import { readAttachment } from './read.js';

/** These pages can be large, because a table row is about a tenth of the size of its object. */
const ROWS_A_PAGE = 2500;

/**
 * The server cannot select VolumeAttachments by node, and a Node's own list forgets a volume before it has detached.
 * So this reads the short table that `kubectl get` prints, and then only the objects in the rows of these nodes.
 */
export async function listAttachmentsOn(kube: Kube, nodes: Pick<Set<string>, 'has'>): Promise<Listing<Attachment>> {
  const path = pathOf('volumeattachments');
  const nameIfHere = ({ Name, Node }: TableRow): string | undefined => {
    // A table of some other shape must not pass for a node with no volumes.
    if (Name === undefined || Node === undefined)
      throw new Failure(`${kube.server} answered ${path} with a table that has no Name or no Node`);
    return nodes.has(Node) ? Name : undefined;
  };
  const table = await kube.list(path, nameIfHere, { asTable: true, limit: ROWS_A_PAGE });
  const lists = await allInOrder(
    table.items.map((name) => kube.list(path, readAttachment, { fieldSelector: fieldIs('metadata.name', name) })),
  );
  return { items: lists.flatMap(({ items }) => items), version: table.version };
}
