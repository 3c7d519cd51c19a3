import type { Node } from '../api/objects.js';
import { type Evidence, recordOf } from './evidence.js';

export function isOutOfScope(
  { settings: { nodeSelector, causes } }: Evidence,
  node: Node | undefined,
  kind: string,
): boolean {
  const [key = '', value] = nodeSelector?.split('=') ?? [];
  return causes?.[kind] !== undefined || (nodeSelector !== undefined && node?.metadata.labels?.[key] !== value);
}

/** A cause that no person has asked for is never opened on a node outside `nodeSelector`, nor if `causes` lowers it. */
export function scopeHolds(evidence: Evidence): string[] {
  const wasFinished = evidence.history.changes('machines').some(({ object }) => recordOf(object).requestedAt);
  return evidence.writes.flatMap((entry) => {
    if (entry.verb !== 'patch' || entry.resource !== 'nodes') return [];
    const before = evidence.before('nodes', entry);
    const known = recordOf(before).causes ?? [];
    const opened = (recordOf({ metadata: {}, ...(entry.body as object) }).causes ?? []).filter(
      ({ kind, state, isRequested }) =>
        state === 'open' &&
        !isRequested &&
        kind !== 'manual' &&
        !(kind === 'stuck-machine' && wasFinished) &&
        !known.some((cause) => cause.kind === kind),
    );
    const isOwnDoing = known.some(({ kind = '' }) => ['fence', 'stuck-machine', 'machine-deletion'].includes(kind));
    return opened
      .filter(({ kind = '' }) => isOutOfScope(evidence, before, kind) && !(kind === 'dead-instance' && isOwnDoing))
      .map(({ kind }) => `${kind} was taken up on node ${entry.name}, out of scope`);
  });
}
