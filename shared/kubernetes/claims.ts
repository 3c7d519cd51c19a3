import type { NodeTerm } from '../model/cluster.js';
import type { Kube } from './client.js';
import { addressOf, pathOf } from './paths.js';
import type { WireClaim, WireVolume } from './wire.js';

/** The volume that each claim is bound to. */
export function readClaims(kube: Kube, claims: readonly string[]): Promise<[string, string | undefined][]> {
  return Promise.all(
    [...new Set(claims)].map(async (claim): Promise<[string, string | undefined]> => {
      const wire = await kube.find<WireClaim>(pathOf('persistentvolumeclaims', addressOf(claim)));
      return [claim, wire?.spec?.volumeName || undefined];
    }),
  );
}

export function nodeTermsOf(volume: WireVolume | undefined): readonly NodeTerm[] {
  return volume?.spec?.nodeAffinity?.required?.nodeSelectorTerms ?? [];
}

/** By claim, where its volume can be attached. */
export async function readVolumeTerms(
  kube: Kube,
  volumesByClaim: Iterable<[string, string | undefined]>,
): Promise<Map<string, readonly NodeTerm[]>> {
  const entries = [...volumesByClaim].map(async ([claim, name]) => {
    const volume = name ? await kube.find<WireVolume>(pathOf('persistentvolumes', { name })) : undefined;
    return [claim, nodeTermsOf(volume)] as const;
  });
  return new Map(await Promise.all(entries));
}
