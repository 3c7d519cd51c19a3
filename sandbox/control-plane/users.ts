import { randomBytes } from 'node:crypto';

export const CONTROL_PLANE_USERS = ['controller-manager', 'scheduler'] as const;
export const SIMULATOR_USERS = [
  'kubelet',
  'attacher',
  'autoscaler',
  'machine-controller',
  'mco',
  'sriov',
  'operator',
] as const;
/** These get their rights from a binding, not from `system:masters`, so priority and fairness apply to them. */
export const BOUND_ADMINS = ['drainward', 'kubectl'] as const;
const MASTERS = ['admin', ...CONTROL_PLANE_USERS, ...SIMULATOR_USERS] as const;
const USERS = [...MASTERS, ...BOUND_ADMINS, 'nobody'] as const;

/** One user for each actor, so that the audit log tells them apart. `nobody` has no rights. */
export type User = (typeof USERS)[number];
export type Tokens = Readonly<Record<User, string>>;

export function newTokens(): Tokens {
  return Object.fromEntries(USERS.map((user) => [user, randomBytes(16).toString('hex')])) as Tokens;
}

export function tokenFile(tokens: Tokens): string {
  const groups = (user: User): string => (MASTERS.some((master) => master === user) ? ',system:masters' : '');
  return USERS.map((user) => `${tokens[user]},${user},${user}${groups(user)}\n`).join('');
}

export function kubeconfigFor(server: string, ca: string, token: string): object {
  return {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'sandbox',
    clusters: [{ name: 'sandbox', cluster: { server, 'certificate-authority-data': btoa(ca) } }],
    users: [{ name: 'sandbox', user: { token } }],
    contexts: [{ name: 'sandbox', context: { cluster: 'sandbox', user: 'sandbox' } }],
  };
}
