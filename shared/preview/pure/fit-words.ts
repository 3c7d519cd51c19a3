import { workloadOf } from '../../decide/facts/pods.js';
import type { Placement, Pod } from '../../model/cluster.js';
import type { Misfit, Refuge } from '../../model/placement.js';
import type { Fit, Stall } from './fit/index.js';

const MOST_NAMES = 3;

const MISFITS: Record<Misfit, string> = {
  'no node': 'no other node is schedulable',
  selector: 'no other node matches its selector',
  taints: 'it does not tolerate the taints of the other nodes',
  'volume zone': 'no other node can reach its volume',
  'host port': 'its host port is taken on the other nodes',
  requests: 'no other node has room for its requests',
  'volume in use': 'another pod keeps its volume attached elsewhere',
  'volume limit': 'no other node can attach another volume',
  spread: 'its topology spread constraints allow no other node',
  affinity: 'no other node with room is near the pods that its affinity asks for',
  'anti-affinity': 'pod anti-affinity keeps it off the other nodes',
  ordinal: 'its StatefulSet waits for a pod with a lower number',
};

const REFUGES: Record<Refuge, string> = {
  'new-node': 'a new node like its own would take it',
  'this-node': 'only its own node can take it',
  nowhere: 'not even its own node or a new one would take it',
};

/** A plan from an older release has no `where`. */
export function misfitWords({ why, where }: { why: Misfit; where?: Refuge }): string {
  return where && why !== 'ordinal' ? `${MISFITS[why]}; ${REFUGES[where]}` : MISFITS[why];
}

export function misfitAdvice({ why, where }: { why: Misfit; where: Refuge }): string {
  if (why === 'ordinal') return "Repair the StatefulSet's pods that are not Ready";
  if (where === 'new-node') return 'Add a node like this one first';
  return where === 'this-node'
    ? 'Loosen what ties the pod to this node, or choose a time to be without it'
    : 'Loosen its rules, or add a node that meets them';
}

/** Says why the replacement that a stalled pod waits for would not come. */
export function stallWords({ cause, isLikely }: Stall): string {
  if (!cause) return 'no replacement would give its budget room';
  const luck = isLikely ? '' : ' if the other pods are placed first or badly';
  return `a replacement may fit nowhere${luck}: ${misfitWords(cause)}`;
}

const UNKNOWNS: Record<NonNullable<Placement['unknown']>, string> = {
  scheduler: 'another scheduler places them',
  devices: 'they claim devices',
  'namespace labels': 'their affinity picks namespaces by label',
};

function namesOf(pods: readonly Pod[]): string {
  const names = [...new Set(pods.map(workloadOf))].sort();
  const more = names.length - MOST_NAMES;
  return names.slice(0, MOST_NAMES).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/** What the estimate cannot know about these leaving pods, in sentences. */
export function doubtsAbout(moving: readonly Pod[], { misfits, awaitingNodes }: Omit<Fit, 'stalls'>): string[] {
  const about = (pods: readonly Pod[], sentence: (names: string) => string): string[] =>
    pods.length > 0 ? [sentence(namesOf(pods))] : [];
  return [
    ...about(
      awaitingNodes,
      (names) =>
        `The pods of ${names} can leave only once the autoscaler has added a node. Whether its limits allow that is not known.`,
    ),
    ...about(
      misfits.filter(({ pod, why }) => pod.placement?.mayPreempt && why === 'requests').map(({ pod }) => pod),
      (names) => `The pods of ${names} may make room by preempting others. What follows from that is not known.`,
    ),
    ...Object.entries(UNKNOWNS).flatMap(([kind, because]) =>
      about(
        moving.filter(({ placement }) => placement?.unknown === kind),
        (names) => `Where the pods of ${names} can go is not fully known, because ${because}.`,
      ),
    ),
  ];
}
