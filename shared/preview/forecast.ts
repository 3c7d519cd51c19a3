import { budgetsWithoutRoom } from '../decide/facts/budgets.js';
import { groupPods } from '../decide/facts/pod-groups.js';
import { stayReason } from '../decide/facts/pods.js';
import {
  groupByWorkload,
  hasNoSurvivor,
  isServing,
  leavingNodes,
  mayBelongToDeployment,
} from '../decide/facts/replicas.js';
import { messageOf } from '../errors.js';
import type { Node, Pod } from '../model/cluster.js';
import type { Outage } from '../model/plan.js';
import type { Cause } from '../model/record.js';
import type { Report } from '../model/report.js';
import type { Observer } from '../observe/observer.js';
import { type Ports, say } from '../observe/ports.js';
import { overrideSentence } from '../text/results.js';
import { explainOutage, outageSentence } from '../text/surge.js';
import { SECOND } from '../time.js';
import { allInOrder, within } from '../wait.js';
import { foretellOutages, isServicePod } from './pure/outages.js';
import { Unread } from './unread.js';

/** The drain begins without a forecast if reading for one takes longer than this. */
const LONGEST_FORECAST = 10 * SECOND;

/**
 * Reads the other replicas and the Services of the pods on these nodes, and for those that have no other replica, what
 * a surge would need.
 */
export async function loadForOutages(
  observer: Observer,
  nodes: readonly Node[],
  cause: Pick<Cause, 'surge'>,
  unread = new Unread(),
): Promise<void> {
  await Promise.all(nodes.map(({ name }) => observer.loadContents(name)));
  const serving = nodes
    .flatMap(({ name }) => observer.podsOn(name))
    .filter((pod) => isServing(pod) && !stayReason(pod));
  await allInOrder([
    observer.workloads.loadReplicas(serving),
    unread.unlessDenied(observer.workloads.loadServices(serving), 'services'),
  ]);

  const pods = serving.filter(isServicePod);
  const around = observer.workloads.around(pods);
  const leaving = leavingNodes(observer.snapshot({ alsoLeaving: nodes.map(({ name }) => name) }));
  const isLone = (pod: Pod): boolean => {
    const workloads = around.get(pod.namespace);
    return workloads !== undefined && hasNoSurvivor(pod, workloads, leaving);
  };
  const oneOfEach = [...groupByWorkload(pods.filter(mayBelongToDeployment)).values()].flatMap(([pod]) => pod ?? []);
  await observer.workloads.load(oneOfEach.filter((pod) => cause.surge || isLone(pod)));
}

/** Warns of the outages that a drain of these nodes is about to cause, and of the budgets that it will override. */
export async function forecast(
  ports: Ports,
  observer: Observer,
  nodes: readonly Node[],
  cause: Cause,
): Promise<Pick<Report, 'outages' | 'overriddenBudgets'>> {
  const alsoLeaving = nodes.map(({ name }) => name);
  observer.expect(alsoLeaving);
  const patience = Math.min(LONGEST_FORECAST, ((cause.deadline ?? Number.POSITIVE_INFINITY) - cause.since) / 10);
  const unread = new Unread();
  const loading = loadForOutages(observer, nodes, cause, unread).then(() => '', messageOf);
  const problem = (await within(patience, loading)) ?? 'the cluster is slow to answer';
  if (problem) {
    say(ports, { kind: 'warning', subject: alsoLeaving[0] ?? '', text: `cannot foretell outages: ${problem}` });
    return { outages: [], overriddenBudgets: await announceOverrides(ports, observer, nodes, cause, patience) };
  }

  for (const text of unread.sentences) say(ports, { kind: 'warning', subject: alsoLeaving[0] ?? '', text });
  const options = { force: cause.force === true, surge: cause.surge ? 'unlimited' : undefined } as const;
  const outages = new Map<string, Outage>();
  for (const node of nodes) {
    const snapshot = observer.snapshot({ node, alsoLeaving, contents: observer.contents(node.name) });
    for (const outage of foretellOutages(groupPods(snapshot).leaving, snapshot, options).map(explainOutage)) {
      const known = outages.get(outage.workload);
      outages.set(outage.workload, { ...outage, pods: [...(known?.pods ?? []), ...outage.pods] });
      if (!known) say(ports, { kind: 'outage', subject: node.name, text: `outage: ${outageSentence(outage)}` });
    }
  }
  const overriddenBudgets = await announceOverrides(ports, observer, nodes, cause, patience);
  return { outages: [...outages.values()], overriddenBudgets };
}

/**
 * kubectl's --force leaves budgets alone, so people may not expect ours to override them. This warns before it does.
 */
async function announceOverrides(
  ports: Ports,
  observer: Observer,
  nodes: readonly Node[],
  { force }: Cause,
  patience: number,
): Promise<string[] | undefined> {
  if (!force) return undefined;
  const subject = nodes[0]?.name ?? '';
  const loading = Promise.all(nodes.map(({ name }) => observer.loadContents(name)));
  if (!(await within(patience, loading).catch(() => undefined))) {
    say(ports, { kind: 'warning', subject, text: '--force will override every PodDisruptionBudget in its way' });
    return undefined;
  }
  const leaving = nodes.flatMap(
    (node) => groupPods(observer.snapshot({ node, contents: observer.contents(node.name) })).leaving,
  );
  const budgets = budgetsWithoutRoom(leaving, observer.budgets.items);
  for (const budget of budgets) say(ports, { kind: 'warning', subject, text: overrideSentence(budget) });
  return budgets;
}
