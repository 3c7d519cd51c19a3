import { isDead, NEW_INSTANCE } from '../../decide/facts/instances.js';
import { kindOf } from '../../decide/facts/machine-kinds.js';
import { isSilent } from '../../decide/facts/nodes.js';
import { isStaleTwin, liveTwinOf } from '../../decide/facts/twins.js';
import type { Machine, Node, SharedState } from '../../model/cluster.js';
import type { Instance, InstanceProof } from '../../model/instance.js';
import { MINUTE } from '../../time.js';

export interface Evidence {
  readonly now: number;
  readonly node?: Node;
  readonly machine?: Machine;
  readonly nodes: readonly Node[];
  /** EC2's answer about this instance and those of the other Nodes. */
  readonly instances: ReadonlyMap<string, Instance>;
  /** Other instances that EC2 could not be asked about. Nothing follows from their absence. */
  readonly unread?: ReadonlySet<string>;
  readonly state?: Pick<SharedState, 'hiddenInstances'>;
}

export function proofOf(instanceId: string | undefined, given: Evidence): InstanceProof {
  const { unread } = given;
  const evidence = unread?.size
    ? { ...given, nodes: given.nodes.filter((node) => !unread.has(node.instanceId ?? '')) }
    : given;
  const instance = instanceId === undefined ? undefined : evidence.instances.get(instanceId);
  const state = instance?.state ?? (absenceIsProof(instanceId, evidence) ? 'terminated' : 'unknown');
  const isHibernating = instance?.state === 'stopped' && isHibernation(instance, evidence);
  const isDown = ({ instanceId = '' }: Node): boolean => isDead(evidence.instances.get(instanceId));
  const downNodes =
    evidence.node && isSilent(evidence.node) && state === 'running'
      ? evidence.nodes.filter(isDown).map(({ uid }) => uid)
      : undefined;
  return { checkedAt: evidence.now, state, instance, isHibernating, downNodes };
}

/**
 * The instances to remember as hidden after this answer from EC2 about every Node. If it lists none of them, the account
 * or the region is wrong, and nothing is learnt.
 */
export function hiddenAfter(
  { nodes, instances, unread, state }: Omit<Evidence, 'now'>,
  machines: readonly Machine[] | undefined,
): string[] {
  const known = state?.hiddenInstances ?? [];
  if (!nodes.some(({ instanceId = '' }) => instances.has(instanceId))) return [...known];
  const alive = nodes.flatMap((node) =>
    node.instanceId && !isSilent(node) && !unread?.has(node.instanceId) ? node.instanceId : [],
  );
  // Without the Machines, it is not known which instances have left the cluster.
  const present = machines && new Set([...nodes, ...machines].map(({ instanceId }) => instanceId));
  return [...new Set([...known, ...alive])].filter((id) => !instances.has(id) && (present?.has(id) ?? true));
}

/**
 * Whether an instance that EC2 does not list can be taken as terminated. EC2 forgets an instance about an hour after it
 * ends, but it also lists nothing if we ask in the wrong region or account.
 */
function absenceIsProof(id: string | undefined, { now, node, machine, nodes, instances, state }: Evidence): boolean {
  if (node && (!isSilent(liveTwinOf(node, nodes)) || node.isAutoMode)) return false;
  if (id !== undefined && state?.hiddenInstances.includes(id)) return false;
  const region = regionOf(node?.zone ?? machine?.zone);
  const neighbours = nodes.filter(
    ({ instanceId, zone }) => instanceId && (!region || !zone || regionOf(zone) === region),
  );
  const isListed = ({ instanceId = '' }: Node): boolean => instances.has(instanceId);
  // If EC2 leaves out a node that is plainly alive, it could be leaving out this one too.
  const isHidden = (other: Node): boolean =>
    !isListed(other) && !isSilent(other) && now - other.createdAt > NEW_INSTANCE;
  if (!neighbours.some(isListed) || neighbours.some(isHidden)) return false;
  if (machine && !node && !machine.instanceId) return kindOf(machine).namesItsInstance;
  if (machine && !node && machine.reportsNoInstance) return true;
  return now - (node?.createdAt ?? machine?.createdAt ?? now) > NEW_INSTANCE;
}

export function regionOf(zone: string | undefined): string | undefined {
  return zone && /^[a-z]+(?:-[a-z]+)+-\d+/.exec(zone)?.[0];
}

/**
 * Whether over half the workers are stopped. Those that have just restarted count too, or the last ones to start would
 * lose their pods.
 */
function isHibernation(stopped: Instance, { now, nodes, instances }: Evidence): boolean {
  const workers = nodes.filter((node) => !node.isControlPlane && node.instanceId && !isStaleTwin(node, nodes));
  const asleep = workers.filter((worker) => {
    const instance = instances.get(worker.instanceId ?? '');
    if (!instance || instance.state === 'terminated' || instance.state === 'shutting-down') return false;
    if (instance.state !== 'running') return true;
    const restartedAfter = stopped.stoppedAt ?? worker.createdAt + MINUTE;
    const hasRestarted = worker.createdAt <= restartedAfter && instance.launchedAt > restartedAfter;
    return hasRestarted && now - instance.launchedAt < NEW_INSTANCE;
  });
  return asleep.length > workers.length / 2;
}
