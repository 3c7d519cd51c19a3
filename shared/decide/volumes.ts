import type { Node, Pod } from '../model/cluster.js';
import { type Decision, decision, type Snapshot, type Workload } from '../model/decision.js';
import { isFinished } from './pods.js';

export interface DetachWait {
  readonly node: Node;
  /** Their volumes stay with them. */
  readonly remaining: readonly Pod[];
  readonly since: number;
  readonly deadline?: number;
}

/** Waits for every attachment that no remaining pod uses. A decision with no action and no blocker is the end. */
export function decideDetach({ now, config }: Snapshot, workload: Workload, wait: DetachWait): Decision {
  const { attachments, volumesByClaim } = workload;
  const keepers = wait.remaining.filter((pod) => pod.hasVolumes && !isFinished(pod));
  const claims = attachments.length > 0 ? keepers.flatMap((pod) => pod.claims) : [];
  const unread = claims.filter((claim) => !volumesByClaim.has(claim));
  if (unread.length > 0) return decision({ actions: [{ kind: 'read-claims', claims: unread }] });

  const kept = new Set(claims.map((claim) => volumesByClaim.get(claim)));
  const awaited = attachments
    .filter(({ volume }) => (volume ? !kept.has(volume) : keepers.length === 0))
    .map(({ name, volume = name, error }) => ({ object: `volumeattachment/${name}`, volume, error }));
  // The Node's own list empties too early to be trusted, but an entry in it is still a volume.
  const listed = keepers.length === 0 && awaited.length === 0 ? wait.node.attachedVolumes : [];
  const volumes = [...awaited, ...listed.map((volume) => ({ object: `node/${wait.node.name}`, volume }))];

  const { since } = wait;
  const until = Math.min(since + config.volumeDetachTimeout, wait.deadline ?? Number.POSITIVE_INFINITY);
  if (now >= until) {
    return decision({ notes: volumes.map(({ object, volume }) => ({ kind: 'volume-left', object, volume, since })) });
  }
  const blockers = volumes.map((volume) => ({ kind: 'volume' as const, ...volume, since, until }));
  return decision({ blockers, wakeAt: blockers.length > 0 ? [until] : [] });
}
