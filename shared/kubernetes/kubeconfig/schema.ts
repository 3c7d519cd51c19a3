import * as z from 'zod';

// Tools write `null` and "" for fields that they leave unset, and kubectl takes both as absent.
const text = z
  .string()
  .nullish()
  .transform((value) => value || undefined);
const flag = z.boolean().nullish();

function listOf<T extends z.ZodType>(item: T): z.ZodType<z.output<T>[]> {
  return z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);
}

const namedEntries = listOf(z.looseObject({ name: text }).nullable());

/** Only the entries that are chosen are checked any further, so a stale one does no harm. */
export const fileSchema = z.object({
  'current-context': text,
  contexts: namedEntries,
  clusters: namedEntries,
  users: namedEntries,
});

export const contextSchema = z.object({ cluster: text, user: text });

export const clusterSchema = z.object({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': flag,
  'tls-server-name': text,
  'proxy-url': text,
  extensions: listOf(z.object({ name: text, extension: z.unknown().optional() })),
});
export type KubeCluster = z.output<typeof clusterSchema>;

const execSchema = z.object({
  apiVersion: z.string(),
  command: z.string().min(1, 'must not be empty'),
  args: listOf(z.string()),
  env: listOf(z.object({ name: z.string(), value: text })),
  installHint: text,
  provideClusterInfo: flag,
  interactiveMode: z.enum(['Never', 'IfAvailable', 'Always', '']).nullish(),
});
export type ExecPlugin = z.output<typeof execSchema>;

const oidcSchema = z.object({
  'idp-issuer-url': text,
  'idp-certificate-authority': text,
  'idp-certificate-authority-data': text,
  'client-id': text,
  'client-secret': text,
  'id-token': text,
  'refresh-token': text,
});
export type OidcLogin = z.output<typeof oidcSchema>;

export const userSchema = z.object({
  token: text,
  tokenFile: text,
  /** kubectl ignores this spelling, but a kubeconfig that was written for drainward may use it. */
  'token-file': text,
  username: text,
  password: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  as: text,
  'as-uid': text,
  'as-groups': listOf(z.string()),
  'as-user-extra': z.record(z.string(), listOf(z.string())).nullish(),
  exec: execSchema.nullish(),
  'auth-provider': z.object({ name: z.string(), config: oidcSchema.nullish() }).nullish(),
});
export type KubeUser = z.output<typeof userSchema>;
