import { budgetsOf, covers } from '../../decide/facts/budgets.js';
import { isSilent } from '../../decide/facts/nodes.js';
import { podObject, workloadOf } from '../../decide/facts/pods.js';
import { isTooTight } from '../../decide/facts/replicas.js';
import { whyPaused } from '../../decide/index.js';
import { groupBy } from '../../group.js';
import type { Blocker } from '../../model/blocker.js';
import type { Budget, Node, Pod } from '../../model/cluster.js';
import { NO_CONTENTS, type Snapshot } from '../../model/decision.js';
import { SEVERITIES, type Severity } from '../../model/finding.js';
import type { ForetoldOutage, Misfit } from '../../model/plan.js';
import type { Cause } from '../../model/record.js';
import { whyNotDrain } from '../../targets/refusals.js';
import type { Estimate } from './fit.js';
import { planDrain } from './plan.js';
import { unrestrained } from './preview.js';

export type Trouble =
  | { readonly kind: 'blocker'; readonly blocker: Blocker }
  | {
      readonly kind: 'budget';
      readonly budget: Budget;
      /**
       * `always`: the budget has no room even at full health. `now`: it has none at present. `later`: it has room only
       * until a replacement fails to start.
       */
      readonly when: 'always' | 'now' | 'later';
      readonly surgeWouldHelp: boolean;
    }
  | { readonly kind: 'outage'; readonly outage: ForetoldOutage }
  | { readonly kind: 'misfit'; readonly why: Misfit }
  | { readonly kind: 'empty-dir' }
  | { readonly kind: 'silent-node' };

/** One thing that would go wrong in one node's drain. */
export interface DrainRisk {
  readonly trouble: Trouble;
  readonly node: string;
  readonly pod?: Pod;
}

/** What would go wrong if a person drained this node and no other. */
export function risksOf(node: Node, snapshot: Snapshot, cause: Cause, estimate: Estimate): DrainRisk[] {
  const ofNode = (blocker: Blocker | undefined): DrainRisk[] =>
    blocker ? [{ trouble: { kind: 'blocker', blocker }, node: node.name }] : [];
  const refusal = whyNotDrain(cause, node, [node], snapshot);
  if (refusal) return ofNode(refusal);

  const { blockers, leaving, outages } = planDrain(unrestrained({ ...snapshot, incoming: [cause] }));
  const { pods, budgets, workloads } = snapshot.contents ?? NO_CONTENTS;
  const moving = leaving.filter(({ deletion }) => !deletion);
  const misfits = estimate(
    moving.filter(({ owner }) => owner),
    node,
  );
  const ofPod = (pod: Pod, trouble: Trouble): DrainRisk => ({ trouble, node: node.name, pod });

  const held = blockers.flatMap((blocker): DrainRisk[] => {
    const pod = pods.find((each) => podObject(each) === blocker.object);
    if (!pod) return blocker.kind === 'record' ? [] : ofNode(blocker);
    if (blocker.kind === 'surge-delayed' && blocker.why === 'max-surge') return [];
    const [budget] = budgetsOf(pod, budgets);
    if (blocker.kind !== 'budget' || !budget) return [ofPod(pod, { kind: 'blocker', blocker })];
    // A budget with room only makes its pods take turns.
    const hasRoom = budget.allowed > 0;
    if (hasRoom && !misfits.some((misfit) => covers(budget, misfit.pod))) return [];
    const when = hasRoom ? 'later' : isTooTight(budget, workloads.get(pod.namespace)) ? 'always' : 'now';
    const surgeWouldHelp = outages.some(({ heldBy, hindrance }) => heldBy === budget.key && !hindrance);
    return [ofPod(pod, { kind: 'budget', budget, when, surgeWouldHelp })];
  });
  return [
    ...ofNode(whyPaused(snapshot)),
    ...(isSilent(node) && leaving.length > 0 ? [{ trouble: { kind: 'silent-node' }, node: node.name } as const] : []),
    ...held,
    ...outages
      .filter(({ heldBy }) => !heldBy)
      .flatMap((outage) => outage.pods.map((pod) => ofPod(pod, { kind: 'outage', outage }))),
    ...misfits.map(({ pod, why }) => ofPod(pod, { kind: 'misfit', why })),
    ...moving.filter(({ emptyDirs }) => emptyDirs.length > 0).map((pod) => ofPod(pod, { kind: 'empty-dir' })),
  ];
}

export function severityOf({ trouble: { kind } }: DrainRisk): Severity {
  if (kind === 'empty-dir') return 'loss';
  return kind === 'outage' || kind === 'misfit' ? 'outage' : 'blocks';
}

export function workloadOfRisk({ pod, node, trouble }: DrainRisk): string {
  if (pod) return workloadOf(pod);
  const isClusterPause =
    trouble.kind === 'blocker' && trouble.blocker.kind === 'paused' && trouble.blocker.scope === 'cluster';
  return isClusterPause ? 'cluster' : `node/${node}`;
}

function sortOf({ trouble }: DrainRisk): string {
  if (trouble.kind === 'blocker') return trouble.blocker.kind;
  if (trouble.kind === 'budget') return `budget ${trouble.budget.key}`;
  return trouble.kind === 'misfit' ? `misfit ${trouble.why}` : trouble.kind;
}

/** Groups the risks by workload and by kind. The worst workload comes first, and within it the worst group. */
export function groupRisks(risks: readonly DrainRisk[]): DrainRisk[][] {
  const rank = ([first]: readonly DrainRisk[]): number => (first ? SEVERITIES.indexOf(severityOf(first)) : 0);
  const workloads = [...groupBy(risks, workloadOfRisk)].map(([name, own]) => ({
    name,
    groups: [...groupBy(own, sortOf).values()].sort((a, b) => rank(a) - rank(b)),
  }));
  return workloads
    .sort((a, b) => rank(a.groups[0] ?? []) - rank(b.groups[0] ?? []) || (a.name < b.name ? -1 : 1))
    .flatMap(({ groups }) => groups);
}
