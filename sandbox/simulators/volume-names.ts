import type { Pod } from '../api/objects.js';

export const DRIVER = 'ebs.csi.aws.com';

/** The builders name a volume and its handle after its claim, so a kubelet needs no look-up. */
export function volumeName(claim: string): string {
  return `pv-${claim}`;
}

export function volumesOf(pod: Pod): string[] {
  return (pod.spec?.volumes ?? []).flatMap(({ persistentVolumeClaim: claim }) =>
    claim ? [volumeName(claim.claimName)] : [],
  );
}

export function inUseName(volume: string): string {
  return `kubernetes.io/csi/${DRIVER}^${volume}`;
}
