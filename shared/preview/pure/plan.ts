import { graceWithin } from '../../decide/facts/deadlines.js';
import { dirsAtRisk, isAwaitedJob, isBare, podObject, tierName } from '../../decide/facts/pods.js';
import { leavingNodes } from '../../decide/facts/replicas.js';
import { decideEvictions, scheduleOf } from '../../decide/index.js';
import type { Blocker } from '../../model/blocker.js';
import type { Pod } from '../../model/cluster.js';
import type { DrainOptions, Snapshot } from '../../model/decision.js';
import type { ForetoldOutage, Plan, PlannedPod } from '../../model/plan.js';
import type { Move } from './fit/index.js';
import { moveOf } from './moves.js';
import { foretellOutages } from './outages.js';
import { preview } from './preview.js';

export interface DrainPlan extends Pick<Plan, 'tiers' | 'staying' | 'losses'> {
  readonly blockers: Blocker[];
  readonly notes: Blocker[];
  readonly leaving: readonly Pod[];
  readonly moves: readonly Move[];
  readonly outages: ForetoldOutage[];
}

/** Predicts a whole drain, by deciding each tier as the real drain would when it got there. */
export function planDrain(start: Snapshot): DrainPlan {
  const { snapshot, decision } = preview(start);
  const { contents, now } = snapshot;
  if (!contents || !decision.drain) {
    return {
      tiers: [],
      staying: [],
      losses: [],
      blockers: [...decision.blockers],
      notes: [...decision.notes],
      leaving: [],
      moves: [],
      outages: [],
    };
  }
  const { leaving, staying } = decision.pods;
  const { options, cordon } = decision.drain;
  const context = { snapshot, contents, cordon, options, leavingNodes: leavingNodes(snapshot) };
  const schedule = scheduleOf(leaving, options);
  const orders = [...new Set(leaving.map(schedule.orderOf))].sort((a, b) => a - b);
  const blockers = decision.blockers.filter(({ kind }) => kind === 'wedged' || kind === 'volume');
  const moves: Move[] = [];
  const tiers = orders.map((order) => {
    const pods = leaving.filter((pod) => schedule.orderOf(pod) === order).sort((a, b) => (a.key < b.key ? -1 : 1));
    const tier = decideEvictions(pods, context, schedule);
    blockers.push(...tier.blockers.filter(({ kind }) => kind !== 'terminating' && kind !== 'surging'));
    for (const pod of pods)
      moves.push(moveOf(pod, contents, { order, isSurged: tier.awaitingSurge.includes(pod), isForced: options.force }));
    const planned = pods.map((pod): PlannedPod => {
      const action = tier.actions.find((each) => 'pod' in each && each.pod === pod)?.kind;
      const asked =
        action === 'evict' || action === 'delete' ? action : tier.awaitingSurge.includes(pod) ? 'surge' : 'wait';
      return {
        pod: pod.key,
        action: pod.deletion ? 'stopping' : asked,
        graceSeconds: graceWithin(pod, schedule.deadlineOf(pod), now),
      };
    });
    return { name: tierName(order), order, pods: planned };
  });
  return {
    tiers,
    staying: staying.map(({ pod, why }) => ({ pod: pod.key, why })),
    losses: leaving.flatMap((pod) => lossesOf(pod, options).map((what) => ({ pod: pod.key, what }))),
    blockers,
    notes: [...decision.notes],
    leaving,
    moves,
    outages: foretellOutages(leaving, snapshot, options),
  };
}

function lossesOf(pod: Pod, options: DrainOptions): string[] {
  const unless = isAwaitedJob(pod, options) ? ', unless it finishes in time' : '';
  return [
    ...(isBare(pod) ? [`${podObject(pod)} itself, which no controller replaces`] : []),
    ...dirsAtRisk(pod).map((name) => `the data in emptyDir ${name}`),
    ...(pod.owner?.kind === 'Job' ? [`its progress, and one try of its Job's backoffLimit${unless}`] : []),
  ];
}
