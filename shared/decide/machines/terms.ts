// While drainward drains for a Machine's deletion, it sees the pods as that Machine's own controller does. What the
// controller waits for on purpose is not stuck.
import type { Reason } from '../../model/blocker.js';
import type { Machine, Pod } from '../../model/cluster.js';
import { machineOf, type Snapshot } from '../../model/decision.js';
import type { DrainRule, DrainRules } from '../../model/drain-rules.js';
import { KEYS, UPSTREAM } from '../../names.js';
import { SECOND } from '../../time.js';
import { kindOf } from '../facts/machine-kinds.js';
import { isSilent } from '../facts/nodes.js';
import {
  hasOwnOrder,
  isDaemonSetPod,
  isMirror,
  isNodeService,
  objectionOf,
  orderOf,
  stayReason,
  TIERS,
} from '../facts/pods.js';
import { selects } from '../facts/selectors.js';

const NEVER = Number.POSITIVE_INFINITY;

export function underControllerTerms(snapshot: Snapshot): Snapshot {
  const { contents, node, now } = snapshot;
  const machine = machineOf(snapshot);
  if (!machine || !node || !contents) return snapshot;
  let { pods } = contents;
  if (machine.kind === 'karpenter') pods = pods.map((pod) => withDoNotDisrupt(pod, machine, now));
  if (machine.kind === 'cluster-api' && contents.drainRules) pods = pods.map(ruling(machine, contents.drainRules, now));
  if (kindOf(machine).hurriesSilentNodes && isSilent(node)) pods = pods.map(withOneSecond);
  return { ...snapshot, contents: { ...contents, pods } };
}

/** Why no pod may be evicted yet: a rule might say that it must not be. */
export function whyRulesUnknown(snapshot: Snapshot): Reason | undefined {
  const { contents } = snapshot;
  const machine = machineOf(snapshot);
  const failure = contents?.drainRules?.failure;
  if (!failure || machine?.kind !== 'cluster-api' || machine.record?.force) return undefined;
  const matters = contents.pods.some((pod) => !pod.deletion && !stayReason(pod));
  return matters ? { kind: 'drain-rules-unread', message: failure.message } : undefined;
}

function awaiting(pod: Pod, wait: Omit<NonNullable<Pod['awaited']>, 'until'>, until: number, now: number): Pod {
  return now < until ? { ...pod, awaited: { ...wait, until: until === NEVER ? undefined : until } } : pod;
}

/** Karpenter deletes the pod when only its grace is left before the termination time. */
function withDoNotDisrupt(pod: Pod, machine: Machine, now: number): Pod {
  const objection = objectionOf(pod, now);
  if (objection?.kind !== 'do-not-disrupt' || isMirror(pod) || !kindOf(machine).wouldEvict(pod)) return pod;
  const lastMoment = (machine.waitsEndAt ?? NEVER) - pod.graceSeconds * SECOND;
  return awaiting(pod, { kind: objection.kind, by: 'Karpenter' }, Math.min(objection.until ?? NEVER, lastMoment), now);
}

/** Applies to a pod the first MachineDrainRule that matches it, unless its own label says what to do. */
function ruling(machine: Machine, { rules, clusters, namespaces }: DrainRules, now: number): (pod: Pod) => Pod {
  const cluster = clusters.get(`${machine.namespace}/${machine.clusterName}`) ?? {};
  const isForMachine = ({ selector = {}, clusterSelector = {} }: DrainRule['machines'][number]): boolean =>
    selects(selector, machine.labels ?? {}) && selects(clusterSelector, cluster);
  const own = rules.filter(
    ({ namespace, machines }) =>
      namespace === machine.namespace && (machines.length === 0 || machines.some(isForMachine)),
  );
  const orders = [...new Set(own.map(({ order }) => order))].sort((a, b) => a - b);
  const wait = (pod: Pod, by: string): Pod =>
    awaiting(pod, { kind: 'wait-completed', by }, machine.waitsEndAt ?? NEVER, now);
  return (pod) => {
    const label = pod.labels[UPSTREAM.clusterApiDrain]?.toLowerCase();
    if (isDaemonSetPod(pod) || isMirror(pod) || label === 'skip') return pod;
    if (label === 'wait-completed') return wait(pod, 'Cluster API');
    const isForPod = ({ selector = {}, namespaceSelector = {} }: DrainRule['pods'][number]): boolean =>
      selects(selector, pod.labels) && selects(namespaceSelector, namespaces.get(pod.namespace) ?? {});
    const rule = own.find(({ pods }) => pods.length === 0 || pods.some(isForPod));
    if (!rule) return pod;
    if (rule.behavior === 'Skip') return { ...pod, labels: { ...pod.labels, [UPSTREAM.clusterApiDrain]: 'skip' } };
    // A behaviour that a later release has added is no permission to evict.
    if (rule.behavior !== 'Drain') return wait(pod, `MachineDrainRule ${rule.namespace}/${rule.name}`);
    return withOrder(pod, rule.order, orders.indexOf(rule.order));
  };
}

/**
 * Fits a rule's order between our tiers: a negative one before all of them, and a positive one after the
 * system-critical pods. Node services still outlive the pods that need them, and `drainward/order` still counts.
 */
function withOrder(pod: Pod, order: number, rank: number): Pod {
  if (order === 0 || hasOwnOrder(pod) || (order < 0 && isNodeService(pod))) return pod;
  const after = order < 0 ? 2 * TIERS.first : TIERS[isNodeService(pod) ? 'node-services' : 'critical'];
  const place = after + 1 + 2 * rank + (orderOf(pod) === TIERS.critical ? 1 : 0);
  return { ...pod, annotations: { ...pod.annotations, [KEYS.order]: String(place) } };
}

/** A silent kubelet has not heard of the eviction, so the controller gives the pod a second, whatever its grace. */
function withOneSecond(pod: Pod): Pod {
  if (!pod.deletion || pod.deletion.graceSeconds <= 1) return pod;
  const { endsAt, graceSeconds } = pod.deletion;
  return { ...pod, deletion: { endsAt: endsAt - (graceSeconds - 1) * SECOND, graceSeconds: 1 } };
}
