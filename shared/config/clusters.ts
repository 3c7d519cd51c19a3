import * as z from 'zod';
import { invalid, validate } from '../input/validate.js';
import { accessSchema } from './access.js';
import { duration } from './duration.js';
import { inPlainCase } from './letter-case.js';
import { clusterNameSchema, configSchema } from './schema.js';

const names = (pattern: RegExp, error: string): z.ZodArray<z.ZodString> => z.array(z.string().regex(pattern, error));

const nameOfSecret = z.string().regex(/^[\w/+=.@-]{1,512}$/, "must be a secret's name, not its ARN");
const keyArn = z.string().regex(/^arn:[\w-]+:kms:[\w-]+:\d{12}:key\/[\w-]+$/, "must be a key's ARN, not an alias");
/** The only periods that CloudWatch Logs takes. */
const RETENTION_DAYS = [
  1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653,
];

/** What the stack needs beyond the configuration. */
export const deploymentShape = {
  ...accessSchema.shape,
  secretName: nameOfSecret.optional(),
  // The error does not quote a URL that was given in its place.
  webhookSecretName: z
    .string()
    .check(({ value, issues }) => {
      if (!nameOfSecret.safeParse(value).success)
        issues.push({
          code: 'custom',
          input: undefined,
          message: 'must be the name of the secret, and not its ARN or the URL',
        });
    })
    .optional(),
  webhookFormat: z.enum(['json', 'slack', 'alertmanager']).optional(),
  autoScalingGroups: names(/^[^:]{1,255}$/, "must be a group's name, not its ARN").optional(),
  blockedAlarmAfter: duration().optional(),
  topicGets: z.enum(['all', 'trouble']).optional(),
  topicFormat: z.enum(['text', 'chat']).optional(),
  topicKeyArn: keyArn.optional(),
  secretKeyArn: keyArn.optional(),
  memoryMb: z.int().min(256, 'must be at least 256').max(10_240, 'must be at most 10240').optional(),
  logRetentionDays: z.literal(RETENTION_DAYS).optional(),
  permissionsBoundaryArn: z
    .string()
    .regex(/^arn:[\w-]+:iam::(\d{12}|aws):policy\/.+$/, "must be a policy's ARN")
    .optional(),
  tags: z
    .record(
      z.string().regex(/^(?!aws:).{1,128}$/),
      z.string({ error: 'must be text, so put a number in quotes' }).max(256),
    )
    .optional(),
  dashboard: z.boolean().optional(),
};

const clusterSchema = configSchema.extend({
  clusterName: clusterNameSchema,
  ...deploymentShape,
  context: z.string().min(1, "must be a context's name").optional(),
  account: z
    .string({ error: 'must be 12 digits, in quotes' })
    .regex(/^\d{12}$/, 'must be 12 digits, in quotes')
    .optional(),
  region: z
    .string()
    .regex(/^[a-z]+(-[a-z]+)+-\d+$/, 'must be a region such as us-east-1')
    .optional(),
  eventBusName: z
    .string()
    .regex(/^[\w./-]{1,256}$/, "must be a bus's name")
    .optional(),
  topicArn: z
    .string()
    .regex(/^arn:[\w-]+:sns:[\w-]+:\d{12}:[\w-]+$/, "must be a topic's ARN")
    .optional(),
  vpc: z
    .strictObject({
      id: z.string().regex(/^vpc-[0-9a-f]+$/, 'must be a VPC id'),
      subnetIds: names(/^subnet-[0-9a-f]+$/, 'must be a subnet id').min(1, 'must name a subnet'),
      securityGroupIds: names(/^sg-[0-9a-f]+$/, 'must be a security group id').optional(),
    })
    .optional(),
});

export const CLUSTER_KEYS = Object.keys(clusterSchema.shape);

const fileSchema = z.strictObject({
  defaults: clusterSchema.omit({ clusterName: true, context: true }).optional(),
  clusters: z.array(clusterSchema).min(1, 'must list a cluster'),
});

/** One cluster's entry as the user wrote it, with the defaults. Its durations are still text. */
export type ClusterEntry = z.input<typeof clusterSchema>;

/** What the construct gives for an entry when there is no CDK bootstrap. `key` is where a zip belongs in the bucket. */
export interface StandaloneStack {
  readonly name: string;
  readonly template: unknown;
  readonly functions: readonly { readonly name: string; readonly key: string; readonly bundle: Uint8Array }[];
}

export function parseClusters(value: unknown, source: string): ClusterEntry[] {
  const file = inPlainCase(fileSchema, value);
  validate(fileSchema, file, source);
  const { defaults, clusters } = file as z.input<typeof fileSchema>;
  const all = clusters.map((entry) => ({ ...defaults, ...entry }));
  const problems = all.flatMap((entry, index) =>
    all.slice(0, index).some((other) => mayBeSame(entry, other) || labelOf(entry, all) === labelOf(other, all))
      ? `clusters.${index} names ${entry.clusterName} again, so the two entries need different accounts or regions, and no context in common`
      : [],
  );
  if (problems.length > 0) throw invalid(source, problems);
  return all;
}

/** An account or a region that is left out could be any. */
function mayBeSame(a: ClusterEntry, b: ClusterEntry): boolean {
  const differ = (key: 'account' | 'region'): boolean => !!a[key] && !!b[key] && a[key] !== b[key];
  const sharesContext = a.context !== undefined && a.context === b.context;
  return a.clusterName === b.clusterName && (sharesContext || !(differ('account') || differ('region')));
}

/** What tells an entry from the others: its name, and its account and region if another has that name too. */
export function labelOf(entry: ClusterEntry, all: readonly ClusterEntry[]): string {
  const { clusterName, account, region } = entry;
  const isShared = all.some((other) => other !== entry && other.clusterName === clusterName);
  return isShared ? [clusterName, account, region].filter(Boolean).join('-') : clusterName;
}

/** Whether the entry could have had this label when the file listed other clusters. */
export function mayBeLabelOf({ clusterName, account, region }: ClusterEntry, label: string): boolean {
  const parts = [[], [account], [region], [account, region]];
  return parts.some((more) => [clusterName, ...more].join('-') === label);
}

export function configKeysOf(entry: object): z.input<typeof configSchema> {
  return Object.fromEntries(Object.entries(entry).filter(([key]) => Object.hasOwn(configSchema.shape, key)));
}
