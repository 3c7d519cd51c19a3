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
export const NODE_USER = 'system:node:worker-1';
const MASTERS = ['admin', ...CONTROL_PLANE_USERS, ...SIMULATOR_USERS] as const;
const USERS = [...MASTERS, ...BOUND_ADMINS, 'node', 'nobody'] as const;

/**
 * One user for each actor, so that the audit log tells them apart. `node` has the rights of a real kubelet on
 * `worker-1`, and `nobody` has none.
 */
export type User = (typeof USERS)[number];
export type Tokens = Readonly<Record<User, string>>;

export function newTokens(): Tokens {
  return Object.fromEntries(USERS.map((user) => [user, randomBytes(16).toString('hex')])) as Tokens;
}

export function tokenFile(tokens: Tokens): string {
  return USERS.map((user) => `${tokens[user]},${nameIdAndGroup(user).join(',')}\n`).join('');
}

function nameIdAndGroup(user: User): string[] {
  if (user === 'node') return [NODE_USER, user, 'system:nodes'];
  return MASTERS.some((master) => master === user) ? [user, user, 'system:masters'] : [user, user];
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
