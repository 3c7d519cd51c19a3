import { isSilent } from '../../decide/facts/nodes.js';
import { dirsAtRisk, podObject, workloadOf } from '../../decide/facts/pods.js';
import { isTooTight } from '../../decide/facts/replicas.js';
import { whyPaused } from '../../decide/index.js';
import { groupBy } from '../../group.js';
import type { Blocker } from '../../model/blocker.js';
import type { Budget, Node, Pod } from '../../model/cluster.js';
import { NO_CONTENTS, type Snapshot } from '../../model/decision.js';
import { SEVERITIES, type Severity } from '../../model/finding.js';
import type { ForetoldOutage } from '../../model/plan.js';
import type { Cause } from '../../model/record.js';
import type { Job } from '../../model/workloads.js';
import { whyNotDrain } from '../../targets/refusals.js';
import type { Estimate, Stall, Unplaced } from './fit/index.js';
import { type Foreseen, foresee } from './foresight.js';
import { unrestrained } from './preview.js';

export type Trouble =
  | { readonly kind: 'blocker'; readonly blocker: Blocker }
  | {
      readonly kind: 'budget';
      readonly budget: Budget;
      /** `always`: the budget has no room even at full health. `now`: it has none at present. */
      readonly when: 'always' | 'now';
      readonly surgeWouldHelp: boolean;
    }
  /** The drain would begin, and then wait for a replacement that never starts. */
  | { readonly kind: 'stall'; readonly stall: Stall }
  | { readonly kind: 'outage'; readonly outage: ForetoldOutage }
  | { readonly kind: 'misfit'; readonly misfit: Unplaced }
  | { readonly kind: 'empty-dir' }
  /** The pod's Job would fail. */
  | { readonly kind: 'last-try' }
  | { readonly kind: 'silent-node' };

/** One thing that would go wrong in one node's drain. */
export interface DrainRisk {
  readonly trouble: Trouble;
  readonly node: string;
  readonly pod?: Pod;
}

/** What would go wrong if a person drained the nodes of these snapshots at once, and no other. */
export function risksOf(
  snapshots: readonly NodeSnapshot[],
  cause: Cause,
  estimate: Estimate,
  jobs: ReadonlyMap<string, Job>,
): { risks: DrainRisk[]; drains: Foreseen[] } {
  const nodes = snapshots.map(({ node }) => node);
  const alsoLeaving = nodes.map(({ name }) => name);
  const refusals = snapshots.map((snapshot) => whyNotDrain(cause, snapshot.node, nodes, snapshot));
  const allowed = snapshots.filter((_, index) => !refusals[index]);
  const drains = foresee(
    allowed.map((snapshot) => unrestrained({ ...snapshot, alsoLeaving, incoming: [cause] })),
    estimate,
  );
  const risks = [
    ...nodes.flatMap((node, index) => ofNode(node, refusals[index])),
    ...allowed.flatMap((snapshot, index) => risksIn(drains[index] as Foreseen, snapshot)),
    ...lastTries(cause.waitForJobs ? [] : drains.flatMap(({ leaving }) => leaving), jobs),
  ];
  return { risks, drains };
}

function lastTries(leaving: readonly Pod[], jobs: ReadonlyMap<string, Job>): DrainRisk[] {
  const running = leaving.filter((pod) => !pod.deletion && jobs.has(pod.owner?.uid ?? ''));
  return [...groupBy(running, ({ owner }) => owner?.uid ?? '')].flatMap(([uid, pods]) => {
    const job = jobs.get(uid);
    const fails = job && !job.ignoresEvictions && job.failed + pods.length > job.backoffLimit;
    return fails ? pods.map((pod) => ({ trouble: { kind: 'last-try' } as const, node: pod.node ?? '', pod })) : [];
  });
}

export type NodeSnapshot = Snapshot & { readonly node: Node };

function ofNode({ name }: Node, blocker: Blocker | undefined): DrainRisk[] {
  return blocker ? [{ trouble: { kind: 'blocker', blocker }, node: name }] : [];
}

function risksIn({ blockers, leaving, outages, misfits, stalls }: Foreseen, snapshot: NodeSnapshot): DrainRisk[] {
  const { node, contents: { pods, workloads } = NO_CONTENTS } = snapshot;
  const ofPod = (pod: Pod, trouble: Trouble): DrainRisk => ({ trouble, node: node.name, pod });

  // Pods that only take turns hold up nothing. The estimate has found those that a budget holds for good.
  const held = blockers.flatMap((blocker): DrainRisk[] => {
    if (
      blocker.kind === 'budget' ||
      blocker.kind === 'job-running' ||
      (blocker.kind === 'surge-delayed' && blocker.why === 'max-surge')
    )
      return [];
    const pod = pods.find((each) => podObject(each) === blocker.object);
    if (pod) return [ofPod(pod, { kind: 'blocker', blocker })];
    return blocker.kind === 'record' ? [] : ofNode(node, blocker);
  });
  const stalled = stalls.map((stall) => {
    const { pod, budget } = stall;
    if (!budget || budget.allowed > 0) return ofPod(pod, { kind: 'stall', stall });
    const when = isTooTight(budget, workloads.get(pod.namespace)) ? 'always' : 'now';
    const surgeWouldHelp = outages.some(({ heldBy, hindrance }) => heldBy === budget.key && !hindrance);
    return ofPod(pod, { kind: 'budget', budget, when, surgeWouldHelp });
  });
  const losing = leaving.filter((pod) => !pod.deletion && dirsAtRisk(pod).length > 0);
  return [
    ...ofNode(node, whyPaused(snapshot)),
    ...(isSilent(node) && leaving.length > 0 ? [{ trouble: { kind: 'silent-node' }, node: node.name } as const] : []),
    ...held,
    ...stalled,
    ...outages
      .filter(({ heldBy }) => !heldBy)
      .flatMap((outage) => outage.pods.map((pod) => ofPod(pod, { kind: 'outage', outage }))),
    ...misfits.map((misfit) => ofPod(misfit.pod, { kind: 'misfit', misfit })),
    ...losing.map((pod) => ofPod(pod, { kind: 'empty-dir' })),
  ];
}

export function severityOf({ trouble: { kind } }: DrainRisk): Severity {
  if (kind === 'empty-dir' || kind === 'last-try') return 'loss';
  return kind === 'outage' || kind === 'misfit' ? 'outage' : 'blocks';
}

export function workloadOfRisk({ pod, node, trouble }: DrainRisk): string {
  if (trouble.kind === 'outage') return trouble.outage.workload;
  if (pod) return workloadOf(pod);
  const isClusterPause =
    trouble.kind === 'blocker' && trouble.blocker.kind === 'paused' && trouble.blocker.scope === 'cluster';
  return isClusterPause ? 'cluster' : `node/${node}`;
}

function sortOf({ trouble }: DrainRisk): string {
  if (trouble.kind === 'blocker') return trouble.blocker.kind;
  if (trouble.kind === 'budget') return `budget ${trouble.budget.key}`;
  if (trouble.kind === 'stall') return `stall ${trouble.stall.budget?.key}`;
  return trouble.kind === 'misfit' ? `misfit ${trouble.misfit.why} ${trouble.misfit.where}` : trouble.kind;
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
