import { machineObject } from '../../decide/facts/machine-kinds.js';
import { isDaemonSetPod, isFinished, isMirror, podObject } from '../../decide/facts/pods.js';
import { wedgedAfter } from '../../decide/facts/wedged.js';
import { holdsOnSkipping, machineHold, underControllerTerms } from '../../decide/index.js';
import type { Blocker, Reason } from '../../model/blocker.js';
import type { Machine } from '../../model/cluster.js';
import { NO_CONTENTS, type Snapshot } from '../../model/decision.js';
import type { PlannedRung } from '../../model/plan.js';
import { counted } from '../../printable.js';
import type { DrainPlan } from './plan.js';

export const RUNG_NAMES = {
  1: 'drain in safe order',
  2: "skip the machine controller's drain",
  3: 'terminate the instance and remove the finalizer',
} as const;

export interface DraftRung extends Pick<PlannedRung, 'rung' | 'what' | 'isDone' | 'costs'> {
  /** The latest time at which it would begin. Unknown while it, or an earlier rung, is blocked. */
  readonly at?: number;
  readonly blockers: readonly Blocker[];
}

/** Predicts each step of `finish` for this Machine. `machines/rungs.ts` describes the steps. */
export function planRungs(machine: Machine, snapshot: Snapshot, drain: DrainPlan): DraftRung[] {
  const { now, config, node, contents = NO_CONTENTS } = underControllerTerms(snapshot);
  const { handedOverAt, force, takeOver } = machine.record ?? {};
  const hold = machineHold(machine);
  const first = hold ? [hold] : drain.blockers.filter(({ kind }) => kind !== 'wedged' && kind !== 'volume');
  const leaving = new Set(drain.leaving.map(({ uid }) => uid));
  const left = { ...contents, pods: contents.pods.filter(({ uid }) => !leaving.has(uid)) };
  const second =
    force || handedOverAt !== undefined ? [] : holdsOnSkipping({ ...snapshot, contents: left }, machine, now);
  const third: Reason[] = [
    ...(machine.preTerminateHooks.length > 0
      ? [{ kind: 'machine-hook', stage: 'preTerminate', hooks: machine.preTerminateHooks } as const]
      : []),
    ...(node?.isAutoMode ? [{ kind: 'managed-instance' } as const] : []),
  ];

  const waits = new Map(drain.leaving.map((pod) => [pod.key, wedgedAfter(pod, snapshot) - now]));
  const tierTimes = drain.tiers.map(({ pods }) => Math.max(...pods.map(({ pod }) => waits.get(pod) ?? 0)));
  const detachTime = drain.leaving.some(({ hasVolumes }) => hasVolumes) ? config.volumeDetachTimeout : 0;
  const drainedBy = now + tierTimes.reduce((sum, time) => sum + time, detachTime);
  const secondAt = handedOverAt ?? (first.length + second.length === 0 ? drainedBy : undefined);
  const thirdAt =
    secondAt === undefined || third.length > 0
      ? undefined
      : Math.max(now, secondAt + (takeOver ? 0 : config.takeOverAfter));

  const overridden = drain.tiers.flatMap(({ pods }) => pods).filter(({ action }) => action === 'delete');
  const ending = left.pods.filter((pod) => !isDaemonSetPod(pod) && !isMirror(pod) && !isFinished(pod));
  const instance = machine.instanceId ?? 'its instance, if it has one,';
  const drafts: Omit<DraftRung, 'what'>[] = [
    {
      rung: 1,
      isDone: !node || (drain.leaving.length === 0 && !hold && node.isCordoned),
      at: hold ? undefined : now,
      blockers: first,
      costs: [
        ...(drain.leaving.length > 0 ? [`${counted(drain.leaving.length, 'pod')} would be moved`] : []),
        ...overridden.map(({ pod }) => `the budget of pod/${pod} would be overridden`),
        ...drain.losses.map(({ pod, what }) => `pod/${pod} would lose ${what}`),
      ],
    },
    {
      rung: 2,
      isDone: handedOverAt !== undefined,
      at: secondAt,
      blockers: second,
      costs: [
        `the controller would terminate ${instance} with any data on its own disks`,
        ...ending.map((pod) => `${podObject(pod)} would end with the instance`),
      ],
    },
    {
      rung: 3,
      isDone: false,
      at: thirdAt,
      blockers: third.map((reason) => ({ ...reason, object: machineObject(machine), since: machine.deletedAt ?? now })),
      costs: [
        `drainward would terminate ${instance} itself, and the controller's own clean-up, such as leaving load balancers, would be skipped`,
      ],
    },
  ];
  return drafts.map((draft) => ({ ...draft, what: RUNG_NAMES[draft.rung] }));
}
