import { formatDuration } from '../../config/duration.js';
import type { Snapshot } from '../../model/decision.js';
import { machineOf } from '../../model/decision.js';
import { counted, isoTime } from '../../printable.js';
import { policyOf } from '../causes/index.js';
import { refreshCauses } from '../causes/refresh.js';
import { isOpen } from '../causes/states.js';
import { isBeingFinished } from '../causes/stuck-machine.js';
import { graceWithin } from '../drain/deadline.js';
import { scheduleOf } from '../drain/schedule.js';
import { machineObject } from '../machines/kinds.js';
import { podObject } from '../pods.js';
import type { Remediation } from '../remediation.js';
import { unrestrained } from '../safety.js';
import type { DrainPlan } from './plan.js';
import { planDrain } from './plan.js';
import { preview } from './preview.js';

/**
 * Works out what drainward would have done for the causes that it only reports, starting when the first of them is due.
 */
export function rehearsalOf(actual: Snapshot): { snapshot: Snapshot; drain: DrainPlan; deeds: string[] } {
  const free = { ...unrestrained(actual), hook: 'open' as const };
  const starts = refreshCauses(free)
    .filter(isOpen)
    .map((cause) => policyOf(cause).beginsAt(cause, free));
  const start = { ...free, now: starts.length > 0 ? Math.max(free.now, Math.min(...starts)) : free.now };
  const { snapshot, decision } = preview(start);
  const drain = planDrain(start);
  const { node } = snapshot;
  const machine = machineOf(snapshot);
  const isCordoned = node?.record?.cordon !== undefined;
  const open = decision.causes.filter(isOpen);
  const isForced = isCordoned && open.some((cause) => policyOf(cause).drain === 'forced');
  const isOrderly = !isForced && open.some((cause) => policyOf(cause).drain === 'orderly');
  const tiers = drain.tiers.map(({ name, pods }) => `${name} (${pods.length})`).join(', then ');
  const deeds = [
    isCordoned && `cordoned node/${node.name}${start.now > actual.now ? ` at ${isoTime(start.now)}` : ''}`,
    isOrderly && drain.leaving.length > 0 && `evicted ${counted(drain.leaving.length, 'pod')}: ${tiers}`,
    ...(isOrderly ? overrides(drain, decision, snapshot) : []),
    ...(isOrderly ? drain.losses.map(({ pod, what }) => `lost, of pod/${pod}, ${what}`) : []),
    isForced && `tainted it out of service, and deleted ${counted(drain.leaving.length, 'pod')} at most with no grace`,
    isForced && snapshot.proof?.state === 'terminated' && `deleted node/${node.name}`,
    isCordoned && !isForced && !isOrderly && `stopped ${snapshot.instanceId}, and then freed its pods`,
    machine &&
      isBeingFinished(decision) &&
      `told the controller of ${machineObject(machine)} to skip its drain, and terminated its instance if it still ran ${formatDuration(snapshot.config.takeOverAfter)} later`,
  ];
  // A forced drain has no tiers, and no budget holds it.
  const shown = isOrderly ? drain : { ...drain, tiers: [], outages: [], blockers: [...decision.blockers] };
  return { snapshot, drain: shown, deeds: deeds.filter((deed) => typeof deed === 'string') };
}

/**
 * Describes the blockers that would be overridden and the graces that would be cut, if nothing changed before the
 * deadline.
 */
function overrides({ blockers, leaving }: DrainPlan, { drain }: Remediation, { now }: Snapshot): string[] {
  if (drain?.options.deadline === undefined) return [];
  const schedule = scheduleOf(leaving, drain.options);
  return leaving.flatMap((pod) => {
    const blocker = blockers.find(({ object }) => object === podObject(pod));
    const at = Math.max(now, (blocker && schedule.dueAt(pod)) ?? now);
    const grace = graceWithin(pod, schedule.deadlineOf(pod), at);
    const hold = blocker?.kind === 'budget' ? `PodDisruptionBudget ${blocker.budget}` : `the blocker ${blocker?.kind}`;
    return [
      ...(blocker ? [`overridden ${hold} for ${podObject(pod)} at ${isoTime(at)}, if it still held then`] : []),
      ...(grace < pod.graceSeconds
        ? [`cut the grace of ${podObject(pod)} from ${pod.graceSeconds}s to ${grace}s`]
        : []),
    ];
  });
}
