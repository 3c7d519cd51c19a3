export type InstanceState = 'pending' | 'running' | 'stopping' | 'stopped' | 'shutting-down' | 'terminated';

export interface Instance {
  readonly id: string;
  readonly state: InstanceState;
  readonly privateDnsName?: string;
  /** Moves forward each time a stopped instance starts. */
  readonly launchedAt: number;
  readonly stoppedAt?: number;
  /** The clusters that its tags name. */
  readonly clusters: readonly string[];
  /** Those whose tag says `owned`, which the functions' rights to stop and terminate it need. */
  readonly ownedBy?: readonly string[];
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

/** Maintenance as EC2 lists it. */
export interface ScheduledEvent {
  readonly id: string;
  readonly instanceId: string;
  readonly start: number;
  readonly end?: number;
  /** Without this, it cannot be moved. */
  readonly latestStart?: number;
  readonly isOver: boolean;
  readonly endsWithReboot: boolean;
}

/** What one answer from EC2 has proved about a node's instance. */
export interface InstanceProof {
  readonly checkedAt: number;
  /** `unknown` means that EC2 did not list the instance, and that this does not prove that it is terminated. */
  readonly state: InstanceState | 'unknown';
  readonly instance?: Instance;
  readonly isHibernating: boolean;
  /** For a silent node whose instance runs: the UIDs of the other Nodes that are silent because they are down. */
  readonly downNodes?: readonly string[];
  /** Whether a stop would erase an instance store. It is looked up only for a node that may be fenced. */
  readonly hasInstanceStore?: boolean;
}

export const INSTANCE_ID = /^i-[0-9a-z]{1,40}$/;

/** Finds no instance in the id of a Fargate node, or of another cloud's node. */
export function parseProviderId(providerId: unknown): { instanceId?: string; zone?: string } {
  if (typeof providerId !== 'string' || (providerId.includes('/') && !providerId.startsWith('aws://'))) return {};
  const segments = providerId.replace('aws://', '').split('/');
  const instanceId = segments.at(-1) ?? '';
  return INSTANCE_ID.test(instanceId) ? { instanceId, zone: segments.at(-2) || undefined } : {};
}
