// One node's turn in a roll that replaces: launch, drain, retire. A turn that cannot end so takes its extra instance back.

import { updateFor } from '../../../decide/facts/marks.js';
import { isOurTaint, REGISTERS_WITHIN, standingCordon } from '../../../decide/facts/nodes.js';
import { groupPods } from '../../../decide/facts/pod-groups.js';
import type { Node } from '../../../model/cluster.js';
import { NO_CONTENTS } from '../../../model/decision.js';
import { withoutNewPowers } from '../../../model/powers.js';
import type { Cause } from '../../../model/record.js';
import type { RollTurn } from '../../../model/roll.js';
import { causeOfRoll, type OpenScene, type TurnDecision, whyHeld } from '../scene.js';
import { waitFor, waitWhile } from '../steps.js';
import { decideTurn } from '../turn.js';
import { lackOfPods } from '../whole.js';
import { settleCall } from './calls.js';
import {
  backOutTo,
  change,
  isBackingOut,
  nodeOfMember,
  oldMemberOf,
  type Replacing,
  stepOf,
  withOwner,
} from './context.js';
import { launchFirst } from './launch.js';
import { awaitEnd, backOut, launchAgain, retireOld } from './retire.js';

export { isRetiringOld, nodeOfMember } from './context.js';

export function decideReplacing(turn: RollTurn, node: Node | undefined, scene: OpenScene): TurnDecision {
  const it = { scene, turn, node };
  const { replacement } = turn;
  if (replacement?.call) return settleCall(it, replacement, replacement.call);
  if (replacement?.shrunkAt !== undefined) return awaitEnd(it, replacement, replacement.shrunkAt);
  if (isBackingOut(it)) return backOut(it);
  const decision = node ? goForward(it, node) : withoutNode(it);
  const hold = decision.step === 'stopped' ? undefined : whyHeld(node, scene);
  return hold ? { step: decision.step, blockers: [hold] } : decision;
}

function goForward(it: Replacing, node: Node): TurnDecision {
  const { scene, turn } = it;
  const { phase, replacement } = turn;
  const { terms } = scene.roll;
  if (turn.lostAt !== undefined || node.uid !== turn.uid) {
    // A Node that has registered again has lost its record and its cordon.
    const again = phase === 'launching' || node.uid === turn.uid ? phase : terms.cause ? 'draining' : 'starting';
    return change(it, { lostAt: undefined, uid: node.uid, name: node.name, phase: again });
  }
  if (phase === 'launching' || !replacement) return launchFirst(it, node);
  const fresh = nodeOfMember(replacement.member, scene.cluster.nodes);
  if (!fresh?.isReady || fresh.isCordoned) return launchAgain(it, replacement);
  const cause = causeOfRoll(terms, node);
  const isDrained = cause?.state === 'drained' && scene.drains.get(node.uid) !== 'running';
  if (phase === 'retiring' && !isDrained)
    return change(it, { phase: 'draining', replacement: { ...replacement, retiring: undefined } });
  // A cause that has asked for the replacement is drained by its own task.
  if (phase === 'starting' || !isDrained) return terms.cause ? { step: 'draining' } : decideTurn(turn, node, scene);
  const moving = waitWhile('moving', [lackOfPods(turn, scene)], turn, node);
  if (moving || phase !== 'retiring') return moving ?? change(it, { phase: 'retiring' });
  return drainAgain(it, node, cause) ?? retireOld(it, replacement);
}

/** A kubelet can write "drained" in the record, and a pod that ignores the cordon can come late. So the pods have the last word. */
function drainAgain({ scene }: Replacing, node: Node, drained: Cause): TurnDecision | undefined {
  const pods = scene.podsOn.get(node.name) ?? [];
  const { leaving } = groupPods({ ...scene.cluster, node, contents: { ...NO_CONTENTS, pods } });
  const causes = (node.record?.causes ?? []).map((cause) =>
    cause === drained ? withoutNewPowers(cause, { ...cause, state: 'open' }) : cause,
  );
  const marks = { causes, cordon: standingCordon(node), isOutOfService: node.taints.some(isOurTaint) };
  const update = leaving.some(({ deletion }) => !deletion) && updateFor(node, marks);
  return update ? { step: 'draining', actions: [{ kind: 'record', update }] } : undefined;
}

function withoutNode(it: Replacing): TurnDecision {
  const { turn, scene } = it;
  if (!turn.replacement) return backOutTo(it, { outcome: 'gone' });
  return withOwner(it, (owner) => {
    const { now } = scene.cluster;
    const until = (turn.lostAt ?? now) + REGISTERS_WITHIN;
    if (!oldMemberOf(turn, owner) || now >= until) return backOutTo(it, { outcome: 'gone' });
    return turn.lostAt === undefined
      ? change(it, { lostAt: now })
      : waitFor(stepOf(it), { kind: 'node-deleted', until }, turn, until);
  });
}
