import { formatDuration } from '../../config/duration.js';
import { isOpen } from '../../decide/facts/causes.js';
import { graceWithin } from '../../decide/facts/deadlines.js';
import { machineObject } from '../../decide/facts/machine-kinds.js';
import { podObject } from '../../decide/facts/pods.js';
import { isBeingFinished, policyOf, type Remediation, refreshCauses, scheduleOf, startOf } from '../../decide/index.js';
import { machineOf, type Snapshot } from '../../model/decision.js';
import { counted, isoTime } from '../../printable.js';
import { type DrainPlan, planDrain } from './plan.js';
import { preview, unrestrained } from './preview.js';

/**
 * Works out what drainward would have done for the causes that it only reports, starting when the first of them is due.
 */
export function rehearsalOf(actual: Snapshot): { snapshot: Snapshot; drain: DrainPlan; deeds: string[] } {
  const free = { ...unrestrained(actual), hook: 'open' as const };
  const starts = refreshCauses(free)
    .filter(isOpen)
    .map((cause) => startOf(cause, free) ?? free.now);
  const due = { ...free, now: starts.length > 0 ? Math.min(...starts) : free.now };
  const [treatment] = preview(due).decision.actions.flatMap((action) =>
    action.kind === 'ask-for-roll' ? action.treatment : [],
  );
  const shieldedBy = { key: '', shields: [], isForCause: true, letsDrain: true };
  const start = treatment && due.node ? { ...due, node: { ...due.node, shieldedBy } } : due;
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
    treatment && `${treatment === 'reboot' ? 'rebooted' : 'replaced'} node/${node?.name}`,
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
