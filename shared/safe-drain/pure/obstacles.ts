import { isSilent } from '../../decide/facts/nodes.js';
import { podObject } from '../../decide/facts/pods.js';
import { isInScope, type Remediation } from '../../decide/index.js';
import { lastReplyOf, type Reply } from '../../model/attempt.js';
import { type Blocker, needsAttention } from '../../model/blocker.js';
import type { Pod } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { KubectlTerms } from '../../model/record.js';
import { shellWord } from '../../printable.js';
import { explainAll, sentence } from '../../text/blockers.js';
import { evictionError, waitingError } from './lines.js';

/** The flags that say how long kubectl would wait. */
export interface Wishes {
  readonly terms: KubectlTerms;
  /** `--grace-period=0`, with which kubectl removes a pod without its kubelet's word. */
  readonly wantsNoGrace: boolean;
}

/** Something that keeps the drain from ending, but for which kubectl would not wait. */
export interface Obstacle {
  readonly object: string;
  /** Waiting cannot help. Any other obstacle may still clear, as when an operator moves its pod. */
  readonly isFinal: boolean;
  readonly error: string;
  /** The time given to the obstacle starts again when this changes. */
  readonly stage?: string;
}

/** The pods that this request still waits for. Another request may be draining the node too. */
export function ownPods({ now }: Snapshot, { pods }: Remediation, terms: KubectlTerms): Pod[] {
  return [...pods.leaving, ...pods.wedged].filter((pod) => isInScope(pod, terms, now));
}

/** Gives nothing as long as any pod is on its way out, or is held by something that kubectl would wait for too. */
export function obstaclesOf(snapshot: Snapshot, decision: Remediation, wishes: Wishes): Obstacle[] {
  const { blockers, drain } = decision;
  const own = ownPods(snapshot, decision, wishes.terms);
  const byObject = new Map(blockers.map((blocker) => [blocker.object, blocker]));
  const inTurn = own.filter((pod) => byObject.has(podObject(pod)) || snapshot.contents?.attempts.has(pod.uid));
  if (drain && inTurn.length > 0) {
    const found = inTurn.flatMap((pod) => obstacleOf(pod, byObject.get(podObject(pod)), snapshot, wishes) ?? []);
    return found.length === inTurn.length ? found : [];
  }
  // What is left is drainward's own doing: a pause, or the pods of another request that must leave first.
  const isMoving = drain && (own.length === 0 || !blockers.every(needsAttention));
  const answered = new Set(decision.pods.leaving.filter((pod) => replyTo(pod, snapshot)).map(podObject));
  return explainAll(isMoving ? [] : blockers, snapshot, snapshot.node?.name ?? '').map((blocker) => ({
    object: blocker.object,
    isFinal: false,
    error: sentence(blocker),
    // A refusal lets the system-critical pods go ahead after a while, and that must come before giving up.
    stage: answered.has(blocker.object) ? 'answered' : 'held',
  }));
}

function obstacleOf(pod: Pod, blocker: Blocker | undefined, snapshot: Snapshot, wishes: Wishes): Obstacle | undefined {
  const object = podObject(pod);
  const unconfirmed = blocker && whyUnconfirmed(pod, blocker, snapshot, wishes);
  if (unconfirmed) return { object, isFinal: true, error: waitingError(pod, unconfirmed) };
  if (pod.deletion) return undefined;
  const reply = replyTo(pod, snapshot);
  const failure = reply && failureIn(reply);
  if (failure !== undefined) return { object, isFinal: reply?.kind === 'budget', error: evictionError(pod, failure) };
  if (blocker?.kind !== 'overlapping-budgets') return undefined;
  return { object, isFinal: true, error: evictionError(pod, explainAll([blocker], snapshot, '')[0]?.reason ?? '') };
}

/** The server's words, if kubectl would fail the pod on this answer. It repeats only an eviction that got 429. */
export function failureIn(reply: Reply): string | undefined {
  if (reply.kind !== 'budget' && reply.kind !== 'refused') return undefined;
  return reply.status === 429 && !reply.wasDeletion ? undefined : reply.said;
}

/** kubectl ends at once for a pod that gets no grace. drainward gives it 1 s, and so needs its kubelet's word. */
function whyUnconfirmed(pod: Pod, { kind }: Blocker, { node }: Snapshot, wishes: Wishes): string | undefined {
  const { terms, wantsNoGrace } = wishes;
  if (!node || terms.skipsAfterSeconds || !(wantsNoGrace || pod.graceSeconds === 0)) return undefined;
  const skip = 'To leave the pod where it is, add --skip-wait-for-delete-timeout=1';
  if (isSilent(node))
    return `its kubelet is silent, so it may still be running. ${skip}. To stop the instance and free its pods: drainward fence ${shellWord(node.name)}`;
  return kind === 'wedged' ? `its kubelet has not removed it, so it may still be running. ${skip}` : undefined;
}

function replyTo({ uid }: Pod, { contents }: Snapshot): Reply | undefined {
  return lastReplyOf(contents?.attempts.get(uid));
}
