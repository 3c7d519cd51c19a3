import type { Kube } from './client.js';
import { addressOf, pathOf } from './paths.js';
import type { WireClaim } from './wire.js';

/** The volume that each claim is bound to. */
export function readClaims(kube: Kube, claims: readonly string[]): Promise<[string, string | undefined][]> {
  return Promise.all(
    [...new Set(claims)].map(async (claim): Promise<[string, string | undefined]> => {
      const wire = await kube.find<WireClaim>(pathOf('persistentvolumeclaims', addressOf(claim)));
      return [claim, wire?.spec?.volumeName || undefined];
    }),
  );
}
