import { workloadOf } from '../../decide/facts/pods.js';
import { groupBy } from '../../group.js';
import type { Snapshot } from '../../model/decision.js';
import type { ForetoldOutage } from '../../model/plan.js';
import type { Estimate, Fit, Stall } from './fit/index.js';
import { stallWords } from './fit-words.js';
import { type DrainPlan, planDrain } from './plan.js';

export interface Foreseen extends DrainPlan, Fit {}

/** Predicts drains that run at the same time, one for each snapshot, with what the scheduler makes of their pods. */
export function foresee(snapshots: readonly Snapshot[], estimate: Estimate): Foreseen[] {
  const nodes = snapshots.flatMap(({ node }) => node?.name ?? []);
  const fitOf = (all: readonly DrainPlan[]): Fit =>
    estimate(
      all.flatMap(({ moves }) => moves),
      nodes,
    );
  const drains = snapshots.map(planDrain);
  const fit = fitOf(drains);
  // Before anybody is told that a surge would help, see whether the second copy would have a place.
  const offersSurge = drains.some(({ outages }) => outages.some(({ hindrance }) => !hindrance));
  const ifSurged = offersSurge ? fitOf(snapshots.map(withSurge).map(planDrain)).stalls : [];
  const stallsOf = groupBy(ifSurged, ({ pod }) => workloadOf(pod));

  const byNode = <T>(items: readonly T[], nodeOf: (item: T) => string | undefined): ((name: string) => T[]) => {
    const groups = groupBy(items, (item) => nodeOf(item) ?? '');
    return (name) => groups.get(name) ?? [];
  };
  const misfits = byNode(fit.misfits, ({ pod }) => pod.node);
  const stalls = byNode(fit.stalls, ({ pod }) => pod.node);
  const awaitingNodes = byNode(fit.awaitingNodes, ({ node }) => node);
  return drains.map((drain, index) => {
    const name = snapshots[index]?.node?.name ?? '';
    return {
      ...drain,
      outages: drain.outages.map((outage) => withStall(outage, stallsOf)),
      misfits: misfits(name),
      stalls: stalls(name),
      awaitingNodes: awaitingNodes(name),
    };
  });
}

function withSurge(snapshot: Snapshot): Snapshot {
  return { ...snapshot, incoming: snapshot.incoming.map((cause) => ({ ...cause, surge: true })) };
}

function withStall(outage: ForetoldOutage, stallsOf: ReadonlyMap<string, Stall[]>): ForetoldOutage {
  const [stall] = outage.hindrance ? [] : outage.pods.flatMap((pod) => stallsOf.get(workloadOf(pod)) ?? []);
  return stall ? { ...outage, hindrance: { kind: 'stalls', message: stallWords(stall) } } : outage;
}
