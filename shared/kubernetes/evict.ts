import type { Attempt, PodAction } from '../model/decision.js';
import { MINUTE, SECOND } from '../time.js';
import { type Answer, hasCause, isBudgetRefusal, missingPermission, retryAfter, statusOf } from './answer.js';
import type { Kube } from './client.js';
import { pathOf } from './paths.js';

/** Without a Retry-After, the budget's watch says when to try again. This is only a safety net. */
const BUDGET_RETRY = 2 * MINUTE;
const REFUSAL_RETRY = 15 * SECOND;
const CONFLICT_RETRY = SECOND;

/** Evicts or deletes that very pod, never a namesake, and says what the answer means. */
export async function askPod(kube: Kube, action: PodAction, budgetVersions: string): Promise<Attempt> {
  const { pod, graceSeconds } = action;
  const deleteOptions = { preconditions: { uid: pod.uid }, gracePeriodSeconds: graceSeconds };
  const metadata = { name: pod.name, namespace: pod.namespace };
  const request =
    action.kind === 'delete'
      ? ({ method: 'DELETE', path: pathOf('pods', pod), body: deleteOptions } as const)
      : ({
          method: 'POST',
          path: `${pathOf('pods', pod)}/eviction`,
          body: { apiVersion: 'policy/v1', kind: 'Eviction', metadata, deleteOptions },
        } as const);
  const answer = await kube.send(request);
  const attempt = meaningOf(answer, {
    now: kube.now(),
    graceSeconds: graceSeconds ?? pod.graceSeconds,
    budgetVersions,
  });
  if (!attempt) throw kube.failure(answer, request);
  return attempt.kind === 'refused' ? { ...attempt, wasDeletion: action.kind === 'delete' } : attempt;
}

/** Nothing if the trouble is not with this pod, but with our access. */
export function meaningOf(
  answer: Answer,
  { now, graceSeconds, budgetVersions }: { now: number; graceSeconds: number; budgetVersions: string },
): Attempt | undefined {
  const { status } = answer;
  if (status < 300) return { kind: 'accepted', at: now, graceSeconds };
  if (status === 401 || missingPermission(answer)) return undefined;
  const { message, causes } = statusOf(answer);
  // A proxy's 404 says nothing about the pod.
  if (status === 404 && /^(pods|namespaces) ".*" not found/.test(message)) return { kind: 'gone' };
  if (status === 409) return { kind: 'retry', retryAt: now + CONFLICT_RETRY };
  if (hasCause(answer, 'NamespaceTerminating')) return { kind: 'namespace-terminating' };
  if (isBudgetRefusal(answer)) {
    const retryAt = now + (retryAfter(answer) ?? BUDGET_RETRY);
    return { kind: 'budget', retryAt, budgetVersions, message: causes[0]?.message ?? message };
  }
  const isBusy = status === 429 || status >= 500;
  return { kind: 'refused', retryAt: now + (retryAfter(answer) ?? (isBusy ? 2 * SECOND : REFUSAL_RETRY)), message };
}
