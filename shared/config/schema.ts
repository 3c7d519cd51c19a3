import * as z from 'zod';
import { messageOf } from '../errors.js';
import { validate } from '../input/validate.js';
import { REAL_TIMINGS, type Timings } from '../timings.js';
import { duration } from './duration.js';
import { inPlainCase, NEVER } from './letter-case.js';
import { repairSchema } from './repair.js';
import { parseSelector } from './selector.js';
import { windowsSchema } from './windows.js';

const LIMIT_ERROR = 'must be a count such as 2, or a share from 0% to 100%';
const limit = z
  .union([z.number(), z.string()], { error: LIMIT_ERROR })
  .refine((value) => /^(\d{1,6}|(\d{1,2}|100)%)$/.test(String(value)), LIMIT_ERROR)
  .transform((value) => ({ amount: Number.parseInt(String(value), 10), isPercent: String(value).endsWith('%') }));

export const clusterNameSchema = z
  .string()
  .regex(/^[A-Za-z0-9][\w.-]{0,99}$/, 'must be up to 100 letters, digits, dots, dashes and underscores');

export const MACHINE_KIND_NAMES = ['openshift', 'cluster-api', 'karpenter'] as const;
export type MachineKindName = (typeof MACHINE_KIND_NAMES)[number];

/** Every cause but `manual`, which a person asks for. */
export const SCOPED_CAUSES = [
  'hook',
  'spot',
  'maintenance',
  'rebalance',
  'unhealthy',
  'dead-instance',
  'fence',
  'autoscaler',
  'machine-deletion',
  'stuck-machine',
] as const;

const lowered = z.enum(['report', 'ignore']).optional();
const causesSchema = z.strictObject(
  Object.fromEntries(SCOPED_CAUSES.map((kind) => [kind, lowered])) as Record<
    (typeof SCOPED_CAUSES)[number],
    typeof lowered
  >,
);

const selectorSchema = z.string().transform((text, { issues }) => {
  try {
    return parseSelector(text);
  } catch (error) {
    issues.push({ code: 'custom', input: undefined, message: `must be a label selector. ${messageOf(error)}` });
    return z.NEVER;
  }
});

/** Serves the configuration file, the construct's props and the functions' environment. */
export const configSchema = z.strictObject({
  clusterName: clusterNameSchema.optional(),
  mode: z.enum(['enforce', 'report']).optional(),
  nodeSelector: selectorSchema.optional(),
  causes: causesSchema.optional(),
  hookName: z
    .string()
    .regex(/^[\w/-]{1,255}$/, 'must be up to 255 letters, digits, dashes, underscores and slashes')
    .refine((name) => name !== 'Terminate-LC-Hook', 'belongs to EKS: give drainward a hook of its own')
    .default('drainward'),
  maxDrainTime: duration().prefault('1h'),
  volumeDetachTimeout: duration().prefault('5m'),
  stuckAfter: duration().prefault('5m'),
  overdueAfter: duration().prefault('1m'),
  takeOverAfter: duration().prefault('10m'),
  maxVoluntaryDrains: limit.prefault('10%'),
  maintenanceLead: duration().prefault('2h'),
  rebalance: z.enum(['ignore', 'drain']).default('ignore'),
  rebalanceHold: duration().prefault('1h'),
  loadBalancerDelay: duration().prefault('0s'),
  waitForLoadBalancers: z.boolean().default(false),
  surge: z.boolean().default(false),
  surgeTimeout: duration().prefault('10m'),
  fenceAfter: z
    .preprocess((value: string | undefined) => (value === NEVER ? undefined : value), duration().optional())
    .optional(),
  machineHook: z.boolean().default(false),
  machineKinds: z.array(z.enum(MACHINE_KIND_NAMES)).max(10).default(['openshift']),
  remoteRolls: z.boolean().default(false),
  replaceOn: z
    .array(z.enum(['maintenance', 'rebalance', 'machine-deletion']))
    .max(10)
    .default([]),
  replaceTimeout: duration().prefault('15m'),
  windows: windowsSchema.optional(),
  rescheduleMaintenance: z.boolean().default(false),
  waitForJobs: duration().prefault('0s'),
  repair: repairSchema.default([]),
});

/** Durations are in milliseconds. */
export type ConfigKeys = z.output<typeof configSchema>;

interface RollingKeys {
  readonly remoteRolls?: boolean;
  readonly replaceOn?: readonly string[];
  readonly repair?: readonly { readonly then?: string }[];
}

/** Whether the functions may treat a node so, for a person's roll or for a cause. */
export function mayTreat(
  treatment: 'reboot' | 'replace',
  { remoteRolls, replaceOn = [], repair = [] }: RollingKeys,
): boolean {
  const isForEvents = treatment === 'replace' && replaceOn.some((kind) => kind !== 'machine-deletion');
  return remoteRolls === true || isForEvents || repair.some(({ then }) => then === treatment);
}

export function carriesRolls(keys: RollingKeys): boolean {
  return mayTreat('reboot', keys) || mayTreat('replace', keys);
}

/** The flags with which a suggested command reaches the same cluster. A reader with no kubeconfig has none for kubectl. */
export interface Reach {
  readonly drainward: readonly string[];
  readonly kubectl?: readonly string[];
}
export const PLAIN_REACH: Reach = { drainward: [], kubectl: [] };

export function remoteReach(clusterName: string): Reach {
  return { drainward: ['--cluster', clusterName, '--remote'] };
}

/** The keys, and what the host adds to them. */
export type Config = ConfigKeys & { readonly timings: Timings; readonly reach: Reach };

export function parseConfig(value: unknown, source = 'the configuration'): Config {
  return {
    ...validate(configSchema, inPlainCase(configSchema, value), source),
    timings: REAL_TIMINGS,
    reach: PLAIN_REACH,
  };
}
