import { isTransient, messageOf } from '../errors.js';
import { type Reply, refusedSince } from '../model/attempt.js';
import type { PodAction } from '../model/decision.js';
import { SECOND } from '../time.js';
import { REAL_TIMINGS } from '../timings.js';
import {
  type Answer,
  admissionRefuser,
  hasCause,
  isBudgetRefusal,
  missingPermission,
  retryAfter,
  statusOf,
} from './answer.js';
import { DELETE_OPTIONS, type Kube } from './client.js';
import { pathOf } from './paths.js';
import { pauseAfterRefusal, pauseWithoutBudgets } from './pure/retry-delays.js';

const CONFLICT_PAUSE = SECOND;
const FAILURE_PAUSE = SECOND / 2;
const WIDEST_SPREAD = 5 * SECOND;

/** What `meaningOf` needs to know about the request, besides the server's answer. */
export interface Asked {
  readonly graceSeconds: number;
  readonly budgetVersions: string;
  readonly wasDeletion?: boolean;
  /** The server judges the request, and changes nothing. */
  readonly isDryRun?: boolean;
  readonly lastReply?: Reply;
  /** Since when the pod has been refused, if that began in an earlier step of the same task. */
  readonly refusedSince?: number;
  /** How many of the node's pods are being refused. */
  readonly refusedPods?: number;
  readonly seesBudgets?: boolean;
  readonly firstPause?: number;
  /** Only the server's Retry-After can make a pause longer than this. */
  readonly longestPause?: number;
}

/**
 * Sends one eviction or deletion, and says what the answer means. The UID precondition protects a newer pod with the
 * same name.
 */
export async function askPod(kube: Kube, action: PodAction, asked: Asked): Promise<Reply> {
  const { pod, graceSeconds } = action;
  const dryRun = asked.isDryRun ? ['All'] : undefined;
  const query = dryRun ? '?dryRun=All' : '';
  const deleteOptions = { preconditions: { uid: pod.uid }, gracePeriodSeconds: graceSeconds, dryRun };
  const metadata = { name: pod.name, namespace: pod.namespace };
  const request =
    action.kind === 'delete'
      ? ({
          method: 'DELETE',
          path: pathOf('pods', pod) + query,
          body: { ...DELETE_OPTIONS, ...deleteOptions },
        } as const)
      : ({
          method: 'POST',
          path: `${pathOf('pods', pod)}/eviction${query}`,
          body: { apiVersion: 'policy/v1', kind: 'Eviction', metadata, deleteOptions },
        } as const);
  const answer = await kube.send(request).catch((error: unknown): Answer => {
    if (!isTransient(error) || kube.signal.aborted) throw error;
    // A request that gets no answer may be about this pod alone, so it is treated as a gateway's timeout.
    return { status: 504, headers: {}, text: messageOf(error) };
  });
  const seesBudgets = !kube.isHidden('poddisruptionbudgets');
  const reply = meaningOf(answer, { ...asked, now: kube.now(), seesBudgets, luck: Math.random() });
  if (!reply) throw kube.failure(answer, request);
  return reply;
}

/** Returns undefined if the trouble is not with this pod, but with our access. `luck` is from 0 to 1. */
export function meaningOf(answer: Answer, asked: Asked & { now: number; luck?: number }): Reply | undefined {
  const { now, graceSeconds, budgetVersions, wasDeletion, lastReply, refusedPods = 1, seesBudgets = true } = asked;
  const { firstPause = REAL_TIMINGS.firstPauseAfterRefusal, longestPause = Number.POSITIVE_INFINITY } = asked;
  const { status } = answer;
  const timing = (
    since: number,
    pause = pauseAfterRefusal(now - since, refusedPods, firstPause),
    demanded?: number,
  ): { at: number; since: number; retryAt: number; wasDeletion?: boolean } => ({
    at: now,
    since,
    retryAt: now + (demanded ?? Math.min(pause, longestPause)),
    wasDeletion,
  });
  if (status < 300) {
    const isRepeat = lastReply?.kind === 'accepted' && !wasDeletion;
    return { kind: 'accepted', graceSeconds, ...timing(isRepeat ? lastReply.since : now) };
  }

  const { message, causes } = statusOf(answer);
  const refusal = { status, said: message, message };
  const since = refusedSince(lastReply) ?? asked.refusedSince ?? now;
  const by = admissionRefuser(answer);
  if (by) return { kind: 'refused', by, ...refusal, ...timing(since) };
  if (status === 401 || missingPermission(answer)) return undefined;
  // A proxy's 404 says nothing about the pod.
  if (status === 404 && /^(pods|namespaces) ".*" not found/.test(message)) return { kind: 'gone' };
  if (status === 409) return { kind: 'conflict', retryAt: now + CONFLICT_PAUSE };
  if (hasCause(answer, 'NamespaceTerminating')) return { kind: 'namespace-terminating' };
  if (isBudgetRefusal(answer))
    return {
      kind: 'budget',
      budgetVersions,
      ...refusal,
      message: causes[0]?.message ?? message,
      ...timing(since, seesBudgets ? undefined : pauseWithoutBudgets(refusedPods), retryAfter(answer)),
    };

  const failingSince = lastReply?.kind === 'refused' ? lastReply.since : now;
  const usual = pauseAfterRefusal(now - failingSince, refusedPods, firstPause);
  const isBusy = status === 429 || status >= 500;
  const pause = isBusy ? Math.min(usual, FAILURE_PAUSE + (now - failingSince)) : usual;
  // Requests that came back together would be throttled together again, and the server doubles its pause each time.
  const demanded = retryAfter(answer);
  const spread = demanded && demanded + (asked.luck ?? 0) * Math.min(demanded, WIDEST_SPREAD);
  return {
    kind: 'refused',
    by: status === 429 ? 'throttling' : 'server',
    ...refusal,
    ...timing(failingSince, pause, spread),
  };
}
