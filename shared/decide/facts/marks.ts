import type { Node } from '../../model/cluster.js';
import type { NodeUpdate } from '../../model/decision.js';
import { hasPowers } from '../../model/powers.js';
import {
  type Cause,
  type Cordon,
  type NodeRecord,
  unknownNodeFields,
  versionFor,
  writeNodeRecord,
} from '../../model/record.js';
import { KEYS, OURS, UPSTREAM } from '../../names.js';
import { hasOurExclusion, isOurTaint, taintOf, taintsWith } from './nodes.js';

export interface Marks {
  readonly causes: readonly Cause[];
  /** Undefined puts the node back in service. */
  readonly cordon?: Cordon;
  readonly isOutOfService: boolean;
  /** Keeps the node cordoned and out of its load balancers, even when `cordon` is undefined. */
  readonly staysCordoned?: boolean;
}

/**
 * The one write that gives the Node this record, cordon, label and taint, or undefined if it has them. What others have
 * set is left alone.
 */
export function updateFor(
  node: Node,
  { causes, cordon, isOutOfService, staysCordoned }: Marks,
): NodeUpdate | undefined {
  const record: NodeRecord | undefined =
    causes.length > 0 || cordon
      ? { ...unknownNodeFields(node.record), version: versionFor(causes), uid: node.uid, causes: [...causes], cordon }
      : undefined;
  const changes = {
    cordon: change(cordon !== undefined, node.isCordoned, node.record?.cordon?.ours === true && !staysCordoned),
    exclude: change(
      cordon?.excludedAt !== undefined,
      UPSTREAM.excludeFromBalancers in node.labels,
      hasOurExclusion(node) && !staysCordoned,
    ),
    outOfService: change(
      isOutOfService,
      taintOf(node, UPSTREAM.outOfService) !== undefined,
      node.taints.some(isOurTaint),
    ),
  };
  const isSame = isSameRecord(record, node.record) && Object.values(changes).every((each) => each === undefined);
  return isSame ? undefined : { kind: 'update-node', node, record, ...changes };
}

function change(isWanted: boolean, isSet: boolean, isOurs: boolean): boolean | undefined {
  if (isWanted) return isSet ? undefined : true;
  return isSet && isOurs ? false : undefined;
}

export function isSameRecord(a: NodeRecord | undefined, b: NodeRecord | undefined): boolean {
  // Encoding is slow, and is needed only when the same fields stand in another order.
  return JSON.stringify(a) === JSON.stringify(b) || (a && writeNodeRecord(a)) === (b && writeNodeRecord(b));
}

/** The Node as it would be after the write. */
export function afterUpdate({ node, record, cordon, exclude, outOfService }: NodeUpdate): Node {
  const { [UPSTREAM.excludeFromBalancers]: _, ...included } = node.labels;
  const excluded = { ...included, [UPSTREAM.excludeFromBalancers]: OURS };
  return {
    ...node,
    record,
    recordFault: undefined,
    isCordoned: cordon ?? node.isCordoned,
    labels: exclude === undefined ? node.labels : exclude ? excluded : included,
    taints: outOfService === undefined ? node.taints : taintsWith(node, outOfService),
  };
}

/** A seal that covers nothing in the record would let the kubelet put back the powers that it once covered. */
export function hasStraySeal({ labels, record }: Node): boolean {
  return KEYS.seal in labels && !record?.causes.some(hasPowers);
}
