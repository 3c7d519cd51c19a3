import type { Node } from '../model/cluster.js';
import type { NodeUpdate, Snapshot } from '../model/decision.js';
import { type Cause, type Cordon, type NodeRecord, RECORD_VERSION, writeNodeRecord } from '../model/record.js';
import { UPSTREAM } from '../names.js';
import { takeCensus } from './census.js';
import { hasOurExclusion, isOurTaint, taintOf } from './nodes.js';
import { servesLocalTraffic } from './pods.js';

export interface Marks {
  readonly causes: readonly Cause[];
  /** Undefined puts the node back in service. */
  readonly cordon?: Cordon;
  readonly isOutOfService: boolean;
}

/** The one write that gives a node these marks, or nothing if it has them. What others have set is left alone. */
export function updateFor(node: Node, { causes, cordon, isOutOfService }: Marks): NodeUpdate | undefined {
  const record: NodeRecord | undefined =
    causes.length > 0 || cordon ? { version: RECORD_VERSION, uid: node.uid, causes: [...causes], cordon } : undefined;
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

/** The cordon that stands, or a new one. Pods may have arrived while it was lifted, so nothing carries over. */
export function cordonFor(node: Node, snapshot: Snapshot): Cordon {
  const standing = node.isCordoned ? node.record?.cordon : undefined;
  const cordon = standing ?? { at: snapshot.now, ours: !node.isCordoned, bootId: node.bootId };
  const mustExclude = cordon.excludedAt === undefined && !mayServeLocalTraffic(snapshot, cordon);
  return mustExclude ? { ...cordon, excludedAt: snapshot.now } : cordon;
}

/** Such a Service reaches its pods through their own node alone, so the node stays a target while they run. */
function mayServeLocalTraffic(snapshot: Snapshot, cordon: Cordon): boolean {
  const { workload, localServices } = snapshot;
  if (localServices.length === 0) return false;
  if (!workload) return true;
  return takeCensus(snapshot, workload, cordon).leaving.some((pod) => servesLocalTraffic(pod, localServices));
}
