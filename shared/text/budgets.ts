import { covers } from '../decide/facts/budgets.js';
import { hasExited, podObject, workloadOf } from '../decide/facts/pods.js';
import { selects } from '../decide/facts/selectors.js';
import type { BudgetTrouble } from '../model/blocker.js';
import type { Budget, Keeper, Pod } from '../model/cluster.js';
import type { Scale, Study } from '../model/workloads.js';
import { UPSTREAM } from '../names.js';
import { shortened } from '../printable.js';
import { fix, kubectlArguments, look, mergePatch, type Remedy } from './remedy.js';

const LONGEST_MESSAGE = 400;

export interface Diagnosis {
  readonly why: BudgetTrouble;
  readonly remedy: Remedy;
}

/**
 * Says why a budget has no room for this pod, and what would give it some. `canRunTwice` is for a forecast, which knows
 * better than the pod and its Deployment show whether a second copy would start.
 */
export function diagnose(pod: Pod, budget: Budget, study: Study | undefined, canRunTwice?: boolean): Diagnosis {
  if (budget.failure) return { why: 'sync-failed', remedy: forFailure(budget) };
  if (budget.isStale || budget.healthy > budget.desired)
    return { why: 'turn', remedy: ['It is evicted as soon as the budget has room.'] };
  const covered = study?.pods.filter((each) => covers(budget, each) && !each.deletion && !hasExited(each)) ?? [];
  const scale = study?.scales?.get(workloadOf(pod));
  const isOfTemplate = !scale || selects(budget.selector ?? {}, scale.podLabels);
  // A plain `minAvailable` expects only the pods that exist, so it looks too tight while a replacement is being made.
  const size = budget.countsPods
    ? Math.max(covered.length || budget.expected, isOfTemplate ? (scale?.replicas ?? 0) : 0)
    : budget.expected;
  if (!pod.isReady) return { why: 'unready', remedy: forUnready(budget) };
  if (pod.detached || budget.desired < size) return forMissingPods(covered);
  const remedy = isOfTemplate
    ? forTightBudget(pod, budget, { scale, size, canRunTwice, isStudied: study?.scales !== undefined })
    : [SWITCH_OVER, describe(budget)];
  return { why: 'never-allows', remedy };
}

const SWITCH_OVER =
  "The budget picks this pod by a role that an operator gives it, such as a database's primary. The operator must switch over to another pod, and may do so once the node is cordoned.";

const objectOf = ({ key }: Budget): string => `pdb/${key}`;

function describe(budget: Budget): Remedy[number] {
  return look('To see the budget', 'kubectl', 'describe', ...kubectlArguments(objectOf(budget)));
}

/** Whoever keeps an object undoes a change that is made by hand. */
function atKeeper(change: string, { name, object }: Keeper): Remedy {
  return [
    `${change} through ${name}, which would undo any change that is made by hand.`,
    ...(object ? [look('To see its settings', 'kubectl', 'get', ...kubectlArguments(object), '-o', 'yaml')] : []),
  ];
}

function changeBudget(budget: Budget, change: string, spec: object): Remedy {
  return budget.keeper ? atKeeper(change, budget.keeper) : [fix(change, ...mergePatch(objectOf(budget), { spec }))];
}

function forFailure(budget: Budget): Remedy {
  const lead = 'Kubernetes can count only pods whose owner has a number of replicas.';
  if (!budget.failure?.includes('jobs.batch'))
    return [`${lead} Narrow the selector, or give minAvailable as a whole number.`, describe(budget)];
  const matchExpressions = [
    ...(budget.selector?.matchExpressions ?? []),
    { key: UPSTREAM.jobName, operator: 'DoesNotExist' },
  ];
  return [lead, ...changeBudget(budget, "Leave Jobs' pods out of the budget", { selector: { matchExpressions } })];
}

function forUnready(budget: Budget): Remedy {
  const spec = { unhealthyPodEvictionPolicy: 'AlwaysAllow' };
  return changeBudget(budget, 'Repair the pods, or let those that are not Ready be evicted', spec);
}

function forMissingPods(covered: readonly Pod[]): Diagnosis {
  const troubled = covered.find(({ isReady, trouble }) => !isReady && trouble);
  if (!troubled) return { why: 'turn', remedy: ['It is evicted once another replica is Ready.'] };
  const object = podObject(troubled);
  const said = shortened(troubled.trouble ?? '', LONGEST_MESSAGE).replace(/\.?$/, '.');
  const more = look('To see that pod', 'kubectl', 'describe', ...kubectlArguments(object));
  return troubled.node
    ? { why: 'replica-broken', remedy: [`Repair ${object}, which does not start: ${said}`, more] }
    : {
        why: 'no-room',
        remedy: [`Its replacement has no room: add a node. The scheduler says of ${object}: ${said}`, more],
      };
}

interface Around {
  readonly scale: Scale | undefined;
  /** How many pods the budget has when all are there. */
  readonly size: number;
  readonly canRunTwice: boolean | undefined;
  readonly isStudied: boolean;
}

function forTightBudget(pod: Pod, budget: Budget, { scale, size, canRunTwice, isStudied }: Around): Remedy {
  const workload = workloadOf(pod);
  const isDeployment = workload.startsWith('deployment/');
  const mayGrow = isDeployment && !budget.forbidsMoving && (canRunTwice ?? (!scale?.isRecreated && !pod.hasVolumes));
  if (mayGrow) {
    const enough = budget.leastShare ? Math.ceil(100 / (100 - budget.leastShare)) : budget.desired + 1;
    return addReplicas(workload, scale, enough - size, canRunTwice === true);
  }
  if (budget.keeper?.object || (pod.owner && !/^(deployment|replicaset|statefulset)\//.test(workload)))
    return ['Its operator keeps the budget, and may move the pod once the node is cordoned.', describe(budget)];
  // `maxUnavailable` counts the replicas of an owner, so it needs one whose pods the budget is known to select.
  const spec =
    scale || (isStudied && pod.owner)
      ? { minAvailable: null, maxUnavailable: 1 }
      : { minAvailable: Math.max(0, budget.healthy - 1), maxUnavailable: null };
  return changeBudget(budget, 'If its owner agrees, let one pod go at a time', spec);
}

/** Goes to whoever sets the number of replicas. */
export function addReplicas(workload: string, scale: Scale | undefined, more: number, surgeHelps: boolean): Remedy {
  const what = more > 1 ? `${more} replicas` : 'a replica';
  const change = surgeHelps ? `Drain with --surge, or add ${what}` : `Add ${what}`;
  if (!scale)
    return [
      `${change}, wherever their number is set.`,
      look('To see the workload', 'kubectl', 'describe', ...kubectlArguments(workload)),
    ];
  const { autoscaler, replicas: now } = scale;
  const keeper = (autoscaler ?? scale).keeper;
  if (keeper) return atKeeper(change, keeper);
  const replicas = now + more;
  if (!autoscaler) return [fix(change, 'kubectl', 'scale', ...kubectlArguments(workload), `--replicas=${replicas}`)];
  const spec = { minReplicas: replicas, maxReplicas: Math.max(replicas, autoscaler.most) };
  return [fix(`${change} through its HorizontalPodAutoscaler`, ...mergePatch(autoscaler.object, { spec }))];
}
