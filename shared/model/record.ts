import * as z from 'zod';
import { REMEDIES } from '../config/repair.js';
import { jsonOrNothing } from '../input/document.js';
import { askerSchema } from './asker.js';

/** An ISO 8601 time in stored data, and milliseconds in the code. */
export const instant = z.codec(z.iso.datetime(), z.number(), {
  decode: (text) => Date.parse(text),
  encode: (time) => new Date(time).toISOString(),
});

/**
 * Each kind of cause, the most urgent first, with the first record version that has it. A new kind needs a new version,
 * so that an older drainward sees such a record as newer and leaves it alone, instead of treating it as corrupt.
 */
const CAUSE_VERSIONS = {
  'dead-instance': 1,
  spot: 1,
  hook: 1,
  'stuck-machine': 1,
  'machine-deletion': 2,
  fence: 2,
  autoscaler: 1,
  manual: 1,
  maintenance: 1,
  rebalance: 1,
  unhealthy: 3,
} as const;
export type CauseKind = keyof typeof CAUSE_VERSIONS;
export const CAUSE_KINDS = Object.keys(CAUSE_VERSIONS) as CauseKind[];

const NEWEST_VERSION = Math.max(...Object.values(CAUSE_VERSIONS));
const version = z.number().int().min(1).max(NEWEST_VERSION);

/** The lowest version that can hold these causes, so that older readers are locked out only when they must be. */
export function versionFor(causes: readonly Cause[]): number {
  // An earlier release would ignore these fields, and so evict pods that they protect.
  const versionOf = ({ kind, surge, kubectl, waitForJobs, state }: Cause): number =>
    Math.max(CAUSE_VERSIONS[kind], state !== 'open' ? 1 : waitForJobs ? 3 : surge || kubectl ? 2 : 1);
  return Math.max(1, ...causes.map(versionOf));
}

/** Keeps the fields that a newer drainward has added. They stay out of the type, so that a misspelt name is an error. */
function extensible<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape> {
  return z.looseObject(shape) as z.ZodObject<Shape>;
}

/** The flags of `kubectl safe-drain`. They are stored, so that a sweep that takes over the drain obeys them too. */
const kubectlTermsSchema = extensible({
  podSelector: extensible({
    matchExpressions: z.array(
      extensible({ key: z.string(), operator: z.string(), values: z.array(z.string()).optional() }),
    ),
  }).optional(),
  graceSeconds: z.number().optional(),
  /** A pod that is this long past its grace is not waited for. */
  skipsAfterSeconds: z.number().optional(),
  allowsBarePods: z.boolean().optional(),
  allowsEmptyDirs: z.boolean().optional(),
  /** Pods are deleted instead of evicted. */
  deletes: z.boolean().optional(),
});
export type KubectlTerms = z.output<typeof kubectlTermsSchema>;

export const causeSchema = extensible({
  kind: z.enum(CAUSE_KINDS),
  /** Tells this cause from an earlier or later one of the same kind, such as two Spot warnings. */
  occurrence: z.string().max(80),
  /**
   * A `drained` cause still keeps the node cordoned. A `closed` or `undone` one is kept only so that a repeat of its
   * event does not start the work again.
   */
  state: z.enum(['open', 'drained', 'closed', 'undone']),
  since: instant,
  deadline: instant.optional(),
  /** When a person gave the deadline, if that was after `since`. */
  deadlineSetAt: instant.optional(),
  /** When the cause lapses, if nothing else has ended it. */
  until: instant.optional(),
  force: z.boolean().optional(),
  surge: z.boolean().optional(),
  /** How many milliseconds a person has given the pods of Jobs to finish. */
  waitForJobs: z.number().optional(),
  kubectl: kubectlTermsSchema.optional(),
  asker: askerSchema.optional(),
  /** `replaceOn` named this kind when its event came. It is a power, because it leads to a launch and a termination. */
  mayReplace: z.boolean().optional(),
  /** A person has asked for this fence. */
  isRequested: z.boolean().optional(),
  /** Why EC2 would not stop the instance. */
  stopRefusal: z.string().optional(),
  /** The Auto Scaling group of a hook. */
  group: z.string().max(255).optional(),
  heartbeatSeconds: z.number().min(1).max(7200).optional(),
  /** A Spot stop or hibernation, from which the instance can come back. */
  mayRestart: z.boolean().optional(),
  /** The maintenance is settled by a reboot, even one before its window. */
  endsWithReboot: z.boolean().optional(),
  /** The node's boot id while the maintenance was still to come. */
  bootId: z.string().optional(),
  /** Somebody has uncordoned the node, so its maintenance drain waits until it must happen. */
  isPutOff: z.boolean().optional(),
  /** The same maintenance as EC2 lists it, with the start that it had at first and the latest that it can be moved to. */
  event: extensible({ id: z.string().max(80), firstStart: instant, latestStart: instant.optional() }).optional(),
  /** AWS Health's name for maintenance that EC2's list had shown first. */
  notice: z.string().max(80).optional(),
  /** The fault of an unhealthy node. `count` is 1, and one more for each reboot for a fault in the day before. */
  repair: extensible({
    condition: z.string(),
    status: z.string(),
    reason: z.string(),
    remedy: z.enum(REMEDIES),
    count: z.number(),
  }).optional(),
  /** The repair has begun, and goes on whatever the condition does. */
  isTaken: z.boolean().optional(),
  /** Nothing but the record vouches for this cause, so it asks for a drain and has no other power. */
  isUnsealed: z.boolean().optional(),
});
export type Cause = z.output<typeof causeSchema>;

export const MOST_CAUSES = 64;

const nodeRecordSchema = extensible({
  version,
  /** The UID of the Node, so that a record that was copied to another Node is ignored. */
  uid: z.string(),
  causes: z.array(causeSchema).max(MOST_CAUSES),
  cordon: extensible({
    at: instant,
    /** False if the node was cordoned already, and so must stay cordoned. */
    ours: z.boolean(),
    bootId: z.string().optional(),
    excludedAt: instant.optional(),
    emptyAt: instant.optional(),
    /** The UIDs of evicted pods whose replacements may land on this node again, by the UID of their owner. */
    chased: z.record(z.string(), z.array(z.string())).optional(),
    /** The causes for which those pods were evicted. A later cause evicts their replacements too. */
    chasedFor: z.array(z.string()).optional(),
    /** By pod UID, since when `surgeTimeout` has been running. */
    surgedAt: z.record(z.string(), instant).optional(),
    /** The addresses of the pods that had to leave, which a load balancer may have as its targets. */
    podAddresses: z.array(z.string()).optional(),
  }).optional(),
});
export type NodeRecord = z.output<typeof nodeRecordSchema>;
export type Cordon = NonNullable<NodeRecord['cordon']>;

/** This record is kept on the Machine, because a Machine outlives its Node and no kubelet can write to it. */
const machineRecordSchema = extensible({
  version,
  uid: z.string(),
  requestedAt: instant.optional(),
  force: z.boolean().optional(),
  takeOver: z.boolean().optional(),
  /** When drainward told the Machine's controller to skip its drain. */
  handedOverAt: instant.optional(),
  /** Whether the annotation that skips the controller's drain is ours. */
  skipsDrain: z.boolean().optional(),
  /** The annotations that were changed to skip the controller's drain, with their earlier values for `undo`. */
  leversWere: z.record(z.string(), z.string().nullable()).optional(),
  undone: z.boolean().optional(),
});
export type MachineRecord = z.output<typeof machineRecordSchema>;

export type RecordFault = 'corrupt' | 'foreign' | 'newer';

export interface Recorded<T> {
  readonly record?: T;
  readonly recordFault?: RecordFault;
}

export function readNodeRecord(text: string | undefined, uid: string): Recorded<NodeRecord> {
  return read(nodeRecordSchema, text, uid);
}

export function readMachineRecord(text: string | undefined, uid: string): Recorded<MachineRecord> {
  return read(machineRecordSchema, text, uid);
}

export function writeNodeRecord(record: NodeRecord): string {
  return JSON.stringify(z.encode(nodeRecordSchema, record));
}

export function writeMachineRecord(record: MachineRecord): string {
  return JSON.stringify(z.encode(machineRecordSchema, record));
}

function unknownFieldsBy({ shape }: z.ZodObject): (value: object | undefined) => object {
  return (value = {}) => Object.fromEntries(Object.entries(value).filter(([key]) => !Object.hasOwn(shape, key)));
}

/** These return the fields that a newer drainward has added. Code that rebuilds a record must carry them over. */
export const unknownCauseFields = unknownFieldsBy(causeSchema);
export const unknownNodeFields = unknownFieldsBy(nodeRecordSchema);
export const unknownMachineFields = unknownFieldsBy(machineRecordSchema);

function read<T extends { uid: string }>(schema: z.ZodType<T>, text: string | undefined, uid: string): Recorded<T> {
  if (text === undefined) return {};
  const value = jsonOrNothing(text);
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data.uid === uid ? { record: parsed.data } : { recordFault: 'foreign' };
  // An unreadable record above version 1 may use values that a later release has added, so it is left alone.
  const isNewer = z.object({ version: z.number().gt(1) }).safeParse(value).success;
  return { recordFault: isNewer ? 'newer' : 'corrupt' };
}
