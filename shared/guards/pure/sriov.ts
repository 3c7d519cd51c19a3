/** From OpenShift 4.19 on, the operator does not drain a single node. */
const SAFE_FROM_MINOR = 19;

export interface SriovFacts {
  readonly isSingleNode: boolean;
  readonly disableDrain?: boolean;
  /** The value that `disableDrain` had before we set it. Undefined if we have not set it. */
  readonly was?: string;
  readonly release?: string;
  readonly isUpdating: boolean;
}

export type SriovDecision =
  | { readonly kind: 'set'; readonly was: string }
  | { readonly kind: 'restore'; readonly to: boolean | null }
  | { readonly kind: 'report'; readonly why: string }
  | { readonly kind: 'nothing' };

export function decideSriov({ isSingleNode, disableDrain, was, release, isUpdating }: SriovFacts): SriovDecision {
  if (!isSingleNode)
    return was === undefined ? { kind: 'nothing' } : { kind: 'restore', to: was === 'false' ? false : null };
  if (disableDrain) return { kind: 'nothing' };
  const [major = 4, minor = 0] =
    /^(\d+)\.(\d+)/
      .exec(release ?? '')
      ?.slice(1)
      .map(Number) ?? [];
  if (major > 4 || minor >= SAFE_FROM_MINOR) {
    return {
      kind: 'report',
      why: `SR-IOV's disableDrain stays off: ${release} evicts only SR-IOV pods from a single node`,
    };
  }
  if (isUpdating) return { kind: 'report', why: "SR-IOV's disableDrain is set once the update in progress has ended" };
  return { kind: 'set', was: was ?? (disableDrain === undefined ? 'unset' : 'false') };
}
