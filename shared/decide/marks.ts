import type { Node } from '../model/cluster.js';
import type { NodeUpdate } from '../model/decision.js';
import {
  type Cause,
  type Cordon,
  type NodeRecord,
  unknownNodeFields,
  versionFor,
  writeNodeRecord,
} from '../model/record.js';
import { UPSTREAM } from '../names.js';
import { hasOurExclusion, isOurTaint, taintOf } from './nodes.js';

export interface Marks {
  readonly causes: readonly Cause[];
  /** Undefined puts the node back in service. */
  readonly cordon?: Cordon;
  readonly isOutOfService: boolean;
}

/** The one write that gives a node these marks, or nothing if it has them. What others have set is left alone. */
export function updateFor(node: Node, { causes, cordon, isOutOfService }: Marks): NodeUpdate | undefined {
  const record: NodeRecord | undefined =
    causes.length > 0 || cordon
      ? { ...unknownNodeFields(node.record), version: versionFor(causes), uid: node.uid, causes: [...causes], cordon }
      : undefined;
  const changes = {
    cordon: change(cordon !== undefined, node.isCordoned, node.record?.cordon?.ours === true),
    exclude: change(
      cordon?.excludedAt !== undefined,
      UPSTREAM.excludeFromBalancers in node.labels,
      hasOurExclusion(node),
    ),
    outOfService: change(
      isOutOfService,
      taintOf(node, UPSTREAM.outOfService) !== undefined,
      node.taints.some(isOurTaint),
    ),
  };
  const isSame = stored(record) === stored(node.record) && Object.values(changes).every((each) => each === undefined);
  return isSame ? undefined : { kind: 'update-node', node, record, ...changes };
}

function change(isWanted: boolean, isSet: boolean, isOurs: boolean): boolean | undefined {
  if (isWanted) return isSet ? undefined : true;
  return isSet && isOurs ? false : undefined;
}

function stored(record: NodeRecord | undefined): string | undefined {
  return record && writeNodeRecord(record);
}
