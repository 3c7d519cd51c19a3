import type { Reason } from '../../model/blocker.js';
import { machineOf, type Snapshot } from '../../model/decision.js';
import type { Cause, CauseKind } from '../../model/record.js';
import { policyOf } from '../causes/index.js';
import { isDeath, isHook, isLive, isManual, recordedCauses } from '../facts/causes.js';
import { selects } from '../facts/selectors.js';
import { isHeld } from '../machines/node-hold.js';

// `nodeSelector` and `causes` limit what drainward does unasked. What a person asks for is always in scope.

type Scoped = Pick<Snapshot, 'config' | 'node'>;

export function isNodeInScope({ config: { nodeSelector }, node }: Scoped): boolean {
  return !nodeSelector || (node !== undefined && selects(nodeSelector, node.labels));
}

/** What the `causes` key says for this kind. Undefined means that it is acted on as usual. */
export function levelOf(kind: CauseKind, { config }: Pick<Snapshot, 'config'>): 'report' | 'ignore' | undefined {
  return kind === 'manual' ? undefined : config.causes?.[kind];
}

/** Whether a guard for this kind of cause is in scope for this node. */
export function isGuarded(kind: CauseKind, scoped: Scoped): boolean {
  return isNodeInScope(scoped) && levelOf(kind, scoped) === undefined;
}

export function whyOutOfScope(cause: Cause, snapshot: Snapshot): Reason | undefined {
  const { kind } = cause;
  const record = policyOf(cause).followsMachine ? machineOf(snapshot)?.record : undefined;
  if (isManual(cause) || cause.isRequested || record?.requestedAt !== undefined) return undefined;
  if (isDeath(cause) && isOurOwnDoing(snapshot)) return undefined;
  // Without a Node there are no labels to match. So a hook still waits for the Node to join, and a deletion that we
  // have begun goes on.
  const isExempt = !snapshot.node && (isHook(cause) || record !== undefined);
  if (!isExempt && !isNodeInScope(snapshot)) return { kind: 'out-of-scope', cause: kind, by: 'nodeSelector' };
  const level = levelOf(kind, snapshot);
  if (level === 'ignore') return { kind: 'out-of-scope', cause: kind, by: 'causes' };
  return level && { kind: 'report-mode', cause: kind };
}

/**
 * Whether a fence or a Machine's deletion brought the instance down. That work can end only if the pods and the Node
 * are then freed, whatever the scope says.
 */
function isOurOwnDoing(snapshot: Snapshot): boolean {
  const endsInstance = (cause: Cause): boolean =>
    policyOf(cause).followsMachine || policyOf(cause).drain === 'cordon-only';
  return (
    isHeld(snapshot.node) ||
    recordedCauses(snapshot.node).some(
      (cause) => isLive(cause) && endsInstance(cause) && !whyOutOfScope(cause, snapshot),
    )
  );
}
