import * as z from 'zod';

export const ownerAddressSchema = z.object({
  kind: z.enum(['group', 'machineset', 'machinedeployment']),
  name: z.string(),
  namespace: z.string().optional(),
  apiVersion: z.string().optional(),
});
/** Where to find what launches a node's instance, and would launch another. */
export type OwnerAddress = z.output<typeof ownerAddressSchema>;

/** One of an owner's instances or Machines. */
export interface Member {
  /** The instance's id in a group, and else the Machine's UID. */
  readonly id: string;
  readonly name: string;
  readonly instanceId?: string;
  readonly zone?: string;
  /** A `leaving` instance has its lifecycle hooks still to come, and a `held` one waits for them. */
  readonly state: 'live' | 'leaving' | 'held' | 'ended';
  /** What its owner says is wrong with it. With `hasFailed`, that will not pass. */
  readonly trouble?: string;
  readonly hasFailed?: boolean;
  /** It has the annotation that makes its owner delete it first. */
  readonly isMarked?: boolean;
  /** Its owner might delete it instead of a marked Machine of the same set. */
  readonly goesFirst?: boolean;
  /** An owner with several sets shrinks the one with the lowest number. */
  readonly set?: number;
  /** Whether its owner would now launch it differently, or why that is not known. */
  readonly isOutdated?: boolean | string;
}

export interface NodeOwner {
  readonly address: OwnerAddress;
  readonly size: number;
  readonly min: number;
  readonly max: number;
  readonly members: readonly Member[];
  /** How many of them it counts against its size. Cluster API counts those that are being deleted. */
  readonly counted: number;
  /** It can be told in which zone to launch, and then says what it has launched. */
  readonly launchesInZone?: boolean;
  /** It moves instances between these zones, unless it has about as many in each. */
  readonly balancedZones?: readonly string[];
  /** The tokens of the replacements for which its size has been raised. Only an owner of Machines keeps them. */
  readonly tokens?: readonly string[];
  readonly version?: string;
  readonly isMissing?: boolean;
  /** Why it must be left alone for now, why it can never replace a node, and why its last launch failed. */
  readonly busy?: string;
  readonly refusal?: string;
  readonly trouble?: string;
}

/** A node that no owner could replace. `isEnding` means that the node is on its way out already. */
export interface Unowned {
  readonly refusal: string;
  readonly isEnding?: boolean;
}

export const OWNER_CALLS = ['grow', 'shrink', 'forget'] as const;

/** A change to an owner. `forget` only takes our token off it, after somebody else has lowered its size. */
export interface OwnerCall {
  readonly kind: (typeof OWNER_CALLS)[number];
  readonly token: string;
  /** For `grow`, if the owner is to launch there. */
  readonly zone?: string;
  /** For `shrink`. Without one, the owner has fewer members than its size, and so loses none. */
  readonly member?: Member;
}

/** What an owner has made of a call. `lost` may have had its effect all the same. */
export type OwnerReply =
  | { readonly kind: 'done'; readonly instanceId?: string }
  | { readonly kind: 'lost' | 'not-now' | 'no-capacity' | 'unsupported' | 'refused'; readonly message?: string };

/** As in `machineset/openshift-machine-api/workers`. */
export function ownerObject({ kind, namespace, name }: OwnerAddress): string {
  return [kind, namespace ?? [], name].flat().join('/');
}

export function liveMembers({ members }: Pick<NodeOwner, 'members'>): Member[] {
  return members.filter(({ state }) => state === 'live');
}

export function missingOwner(address: OwnerAddress): NodeOwner {
  const refusal = `its owner, ${ownerObject(address)}, does not exist`;
  return { address, size: 0, min: 0, max: 0, members: [], counted: 0, isMissing: true, refusal };
}
