import type { Reason } from '../../model/blocker.js';
import type { Node } from '../../model/cluster.js';
import { machineOf, type Snapshot } from '../../model/decision.js';
import type { Cause } from '../../model/record.js';
import { KARPENTER, UPSTREAM } from '../../names.js';
import { isoTime } from '../../printable.js';
import { DAY } from '../../time.js';
import { isLive, ofKind, recordedCauses, wasUncordonedSince } from '../facts/causes.js';
import { type Fault, faultsOf, stormOf } from '../facts/health.js';
import { isDead } from '../facts/instances.js';
import { hasBegunToDrain, taintOf } from '../facts/nodes.js';
import { VOLUNTARY } from './bases.js';
import type { CausePolicy } from './policy.js';

/** For this long after a reboot or a replacement another fault is only drained, and after an `undo` the same condition is left alone. */
const REMEMBERED_FOR = DAY;
/** A record forgets a cause after a month, so an undone one is renewed while its fault lasts. */
const RENEWED_AFTER = 15 * DAY;

/**
 * A Node's condition matches a rule of `repair`. Once the work has begun, the condition no longer counts, because it
 * may clear for reasons of its own, and acting on each change would make a loop.
 */
export const UNHEALTHY: CausePolicy = {
  ...VOLUNTARY,
  find(snapshot) {
    // Only a runner that has looked at the Machine knows whether that has been told to be left alone.
    const mayFind = snapshot.machine !== undefined && !repairsOn(snapshot.node).some(isLive);
    return mayFind ? dueFaults(snapshot).map(occurrenceOf)[0] : undefined;
  },
  describe: (snapshot) => ({ repair: dueFaults(snapshot).map((fault) => repairOf(fault, snapshot))[0] }),
  isBackedByFacts: ({ machine }) => machine !== undefined,
  isAboutInstance: true,

  safeguards: () => ['control-plane', 'last-node', 'repair'],
  obeys: 'freezes',
  treatmentOf: ({ repair }) => (repair?.remedy === 'drain' ? undefined : repair?.remedy),
  // The record is not believed in this. The rule and the condition must say so now.
  mayAskForRoll: (cause, snapshot) =>
    dueFaults(snapshot, cause).some((fault) => repairOf(fault, snapshot).remedy === cause.repair?.remedy),
  // A node that was drained without its roll gets no reboot and no replacement, and so waits for a person too.
  notes: ({ repair, state }, { node, proof }) =>
    repair && state === 'drained' && !node?.shieldedBy?.isForCause && !isDead(proof)
      ? [{ kind: 'left-for-repair', ...repair }]
      : [],

  drain: 'orderly',
  overridesBudgets: () => false,
  isCertain: () => false,

  refresh(cause, node, snapshot) {
    const { now, config } = snapshot;
    if (!isLive(cause) || wasUncordonedSince(cause, node)) {
      const lasts = faultsOf(node, config.repair).map(occurrenceOf).includes(cause.occurrence);
      return {
        ...cause,
        state: isLive(cause) ? 'undone' : cause.state,
        since: lasts && now > cause.since + RENEWED_AFTER ? now : cause.since,
        until: cause.until ?? now + REMEMBERED_FOR,
      };
    }
    const isRecorded = repairsOn(node).some(({ occurrence }) => occurrence === cause.occurrence);
    if (node.shieldedBy?.isForCause || (isRecorded && hasBegunToDrain(node))) return { ...cause, isTaken: true };
    const [fault] = dueFaults(snapshot, cause);
    return fault && { ...cause, isTaken: undefined, repair: repairOf(fault, snapshot) };
  },
};

function repairsOn(node: Node | undefined): Cause[] {
  return ofKind(recordedCauses(node), 'unhealthy');
}

function occurrenceOf({ condition: { type, since } }: Fault): string {
  return `${type.slice(-50)} ${isoTime(since)}`;
}

function isRecent({ until = Number.POSITIVE_INFINITY }: Cause, { now }: Snapshot): boolean {
  return now < until;
}

/** The faults that have lasted long enough, and have not been dealt with. With `cause`, only its own counts. */
function dueFaults(snapshot: Snapshot, cause?: Cause): Fault[] {
  const { node, config, now } = snapshot;
  const isDealtWith = (fault: Fault, earlier: Cause): boolean =>
    earlier.occurrence === occurrenceOf(fault) ||
    (earlier.state === 'undone' && earlier.repair?.condition === fault.condition.type && isRecent(earlier, snapshot));
  return (node ? faultsOf(node, config.repair) : []).filter(
    (fault) =>
      now >= fault.condition.since + fault.rule.for &&
      (!cause || cause.occurrence === occurrenceOf(fault)) &&
      !repairsOn(node).some((earlier) => !isLive(earlier) && isDealtWith(fault, earlier)),
  );
}

function repairOf({ condition, rule }: Fault, snapshot: Snapshot): NonNullable<Cause['repair']> {
  const { type, status, reason } = condition;
  const hasBeenTried = (earlier: Cause): boolean =>
    rule.then === 'reboot'
      ? earlier.repair?.remedy === 'reboot'
      : earlier.repair?.remedy === 'replace' && earlier.repair.condition === type;
  const tries = repairsOn(snapshot.node).filter(
    (earlier) => !isLive(earlier) && isRecent(earlier, snapshot) && hasBeenTried(earlier),
  );
  return { condition: type, status, reason, remedy: tries.length > 0 ? 'drain' : rule.then, count: tries.length + 1 };
}

/** Why a repair that has not begun is not taken up. */
export function whyNotRepair(node: Node, snapshot: Snapshot, { isTaken }: Cause): Reason | undefined {
  if (isTaken) return undefined;
  const storm = stormOf(snapshot);
  if (storm) return { kind: 'storm', ...storm };
  const message = whoElseHas(node, snapshot);
  return message === undefined ? undefined : { kind: 'not-repaired', message };
}

function whoElseHas(node: Node, snapshot: Snapshot): string | undefined {
  const machine = machineOf(snapshot);
  if (node.shieldedBy) return 'it has its turn in a roll';
  if (node.repairMark) return `it is marked ${node.repairMark}`;
  if (machine?.shield !== undefined) return 'its Machine is marked to skip remediation';
  if (node.isAutoMode) return 'EKS Auto Mode repairs its own nodes';
  const isTainted = [KARPENTER.disrupted, UPSTREAM.toBeDeleted].some((key) => taintOf(node, key));
  if (isTainted || (node.deletedAt ?? machine?.deletedAt) !== undefined) return 'it is being removed already';
  const isOut = node.isCordoned || isDead(snapshot.proof) || taintOf(node, UPSTREAM.outOfService);
  return isOut ? 'it is out of service already' : undefined;
}
