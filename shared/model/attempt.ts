/** Who kept an eviction or a deletion from going through. `server` is any other error, or no answer at all. */
export type Refuser = 'webhook' | 'failed-webhook' | 'policy' | 'throttling' | 'server';

/**
 * `at` is the time of this answer, `since` is when the pod first got such an answer, and `retryAt` is when to ask
 * again.
 */
interface Timing {
  readonly at: number;
  readonly since: number;
  readonly retryAt: number;
  readonly wasDeletion?: boolean;
}

interface Refusal extends Timing {
  readonly status: number;
  /** The server's own words. `message` may be a detail of them that says more, such as the budget's name. */
  readonly said: string;
  readonly message: string;
}

export type Reply =
  | ({ readonly kind: 'accepted'; readonly graceSeconds: number } & Timing)
  | { readonly kind: 'gone' }
  | { readonly kind: 'conflict'; readonly retryAt: number }
  | ({ readonly kind: 'budget'; readonly budgetVersions: string } & Refusal)
  | { readonly kind: 'namespace-terminating' }
  | ({ readonly kind: 'refused'; readonly by: Refuser } & Refusal);

export interface Sending {
  readonly kind: 'sending';
  readonly at: number;
  readonly isDeletion: boolean;
  /** Whether the request is expected to use up one of the disruptions that the pod's budget allows. */
  readonly spends: boolean;
  readonly lastReply?: Reply;
}

/** What has become of this runner's latest request about a pod. */
export type Attempt = Reply | Sending;

export function lastReplyOf(attempt: Attempt | undefined): Reply | undefined {
  return attempt?.kind === 'sending' ? attempt.lastReply : attempt;
}

/** Since when a budget, a webhook or a policy has been refusing this pod. Throttling and server errors do not count. */
export function refusedSince(attempt: Attempt | undefined): number | undefined {
  const reply = lastReplyOf(attempt);
  if (reply?.kind === 'refused') return reply.by === 'throttling' || reply.by === 'server' ? undefined : reply.since;
  return reply?.kind === 'budget' ? reply.since : undefined;
}
