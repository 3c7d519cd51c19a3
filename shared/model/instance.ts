export type InstanceState = 'pending' | 'running' | 'stopping' | 'stopped' | 'shutting-down' | 'terminated';

export interface Instance {
  readonly id: string;
  readonly state: InstanceState;
  /** Moves forward each time a stopped instance starts. */
  readonly privateDnsName?: string;
  readonly launchedAt: number;
  readonly stoppedAt?: number;
  /** The clusters that its tags name. */
  readonly clusters: readonly string[];
  readonly tagKeys: readonly string[];
  /** An AWS service owns it, as in EKS Auto Mode, and nobody else can terminate it. */
  readonly isManaged?: boolean;
  readonly type?: string;
  readonly hasInstanceStoreRoot?: boolean;
}

export interface Membership {
  readonly instanceId: string;
  readonly group: string;
  readonly state: string;
}

/** What one look at EC2 has proved about a node's instance. */
export interface InstanceProof {
  readonly checkedAt: number;
  /** `unknown` is an empty answer that proves nothing. */
  readonly state: InstanceState | 'unknown';
  readonly instance?: Instance;
  readonly isHibernating: boolean;
  /** A stop would erase it. This is asked only about a node that may be fenced. */
  readonly hasInstanceStore?: boolean;
}

export const INSTANCE_ID = /^i-[0-9a-z]{1,40}$/;

/** Fargate's and other clouds' ids give no instance. */
export function parseProviderId(providerId: unknown): { instanceId?: string; zone?: string } {
  if (typeof providerId !== 'string' || (providerId.includes('/') && !providerId.startsWith('aws://'))) return {};
  const segments = providerId.replace('aws://', '').split('/');
  const instanceId = segments.at(-1) ?? '';
  return INSTANCE_ID.test(instanceId) ? { instanceId, zone: segments.at(-2) || undefined } : {};
}
