import type { Reason } from '../model/blocker.js';
import type { Snapshot } from '../model/decision.js';
import { machineOf } from '../model/decision.js';
import type { Cause, CauseKind } from '../model/record.js';
import { isDeath } from './causes/dead-instance.js';
import { isHook } from './causes/hook.js';
import { policyOf } from './causes/index.js';
import { isManual } from './causes/manual.js';
import { isLive, recordedCauses } from './causes/states.js';
import { isHeld } from './machines/node-hold.js';
import { selects } from './selectors.js';

// `nodeSelector` and `causes` limit what drainward does unasked. What a person asks for is always in scope.

type Scoped = Pick<Snapshot, 'config' | 'node'>;

export function isNodeInScope({ config: { nodeSelector }, node }: Scoped): boolean {
  return !nodeSelector || (node !== undefined && selects(nodeSelector, node.labels));
}

/** What `causes` has lowered this kind to. */
export function levelOf(kind: CauseKind, { config }: Pick<Snapshot, 'config'>): 'report' | 'ignore' | undefined {
  return (config.causes as Partial<Record<CauseKind, 'report' | 'ignore'>> | undefined)?.[kind];
}

/** Whether a guard that serves this kind of cause may be kept for this node. */
export function isGuarded(kind: CauseKind, scoped: Scoped): boolean {
  return isNodeInScope(scoped) && levelOf(kind, scoped) === undefined;
}

export function whyOutOfScope(cause: Cause, snapshot: Snapshot): Reason | undefined {
  const { kind } = cause;
  const record = policyOf(cause).followsMachine ? machineOf(snapshot)?.record : undefined;
  if (isManual(cause) || cause.isRequested || record?.requestedAt !== undefined) return undefined;
  if (isDeath(cause) && isOurOwnDoing(snapshot)) return undefined;
  // Without a Node there are no labels. A hook waits for one to join, and a deletion that we have begun goes on.
  const isExempt = !snapshot.node && (isHook(cause) || record !== undefined);
  if (!isExempt && !isNodeInScope(snapshot)) return { kind: 'out-of-scope', cause: kind, by: 'nodeSelector' };
  const level = levelOf(kind, snapshot);
  if (level === 'ignore') return { kind: 'out-of-scope', cause: kind, by: 'causes' };
  return level && { kind: 'report-mode', cause: kind };
}

/** A fence and a Machine's deletion bring the instance down, and can end only if its pods and its Node are then freed. */
function isOurOwnDoing(snapshot: Snapshot): boolean {
  const endsInstance = (cause: Cause): boolean => policyOf(cause).followsMachine || policyOf(cause).drain === 'none';
  return (
    isHeld(snapshot.node) ||
    recordedCauses(snapshot.node).some(
      (cause) => isLive(cause) && endsInstance(cause) && !whyOutOfScope(cause, snapshot),
    )
  );
}
