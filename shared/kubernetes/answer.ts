import type { IncomingHttpHeaders } from 'node:http';
import * as z from 'zod';
import { Failure } from '../errors.js';
import { jsonOrNothing } from '../input/document.js';
import { shortened } from '../printable.js';

export interface Answer {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly text: string;
  /** A 401 to credentials that used to work. The next request gets new ones. */
  readonly hasExpiredCredentials?: boolean;
}

const statusSchema = z.object({
  message: z.string().default(''),
  metadata: z.object({ continue: z.string().optional() }).nullish(),
  details: z
    .object({ causes: z.array(z.object({ reason: z.string().optional(), message: z.string().optional() })).optional() })
    .nullish(),
});

export interface ApiStatus {
  readonly message: string;
  readonly freshToken?: string;
  readonly causes: readonly { reason?: string; message?: string }[];
}

/** The body may not be JSON, because throttling and proxies answer in plain text. */
export function statusOf({ text }: Answer): ApiStatus {
  const parsed = statusSchema.safeParse(jsonOrNothing(text));
  if (!parsed.success) return { message: shortened(text.trim(), 300), causes: [] };
  const { message, metadata, details } = parsed.data;
  return { message, freshToken: metadata?.continue, causes: details?.causes ?? [] };
}

export function hasCause(answer: Answer, reason: string): boolean {
  return statusOf(answer).causes.some((cause) => cause.reason === reason);
}

/** Test this first: a webhook chooses its own status code and causes, so its refusal can look like anything else. */
export function admissionRefuser(answer: Answer): 'webhook' | 'failed-webhook' | 'policy' | undefined {
  if (answer.status < 400) return undefined;
  const { message } = statusOf(answer);
  if (/^admission webhook "[^"]*" denied the request/.test(message)) return 'webhook';
  if (message.includes('failed calling webhook "')) return 'failed-webhook';
  return /ValidatingAdmissionPolicy '.*denied request/s.test(message) ? 'policy' : undefined;
}

export function isBudgetRefusal(answer: Answer): boolean {
  if (answer.status === 429) return hasCause(answer, 'DisruptionBudget') || /disruption budget/i.test(answer.text);
  return answer.status === 500 && isAboutTwoBudgets(answer.text);
}

export function isAboutTwoBudgets(message: string): boolean {
  return message.includes('more than one PodDisruptionBudget');
}

export function retryAfter({ headers }: Answer): number | undefined {
  const seconds = Number(headers['retry-after']);
  return seconds > 0 ? Math.min(seconds, 300) * 1000 : undefined;
}

/**
 * The permission that RBAC has denied. Returns undefined for any other answer, including an admission webhook's
 * refusal.
 */
export function missingPermission(answer: Answer): string | undefined {
  if (answer.status !== 403 || admissionRefuser(answer)) return undefined;
  const [, verb, resource, group] =
    /cannot (\w+) resource "([^"]+)" in API group "([^"]*)"/.exec(statusOf(answer).message) ?? [];
  return verb && `${verb} ${resource}${group ? `.${group}` : ''}`;
}

export class ApiFailure extends Failure {
  override readonly name = 'ApiFailure';
  readonly status: number;
  /** The same request about any other object would fail too. */
  readonly isAboutAccess: boolean;
  /** A webhook or a policy refused the request, so the status code says nothing about the object. */
  readonly isFromAdmission: boolean;
  /** For a page whose token has expired: a token that goes on from the same object. */
  readonly freshToken: string | undefined;
  /** The server's own words. */
  readonly said: string;
  override readonly retryAfter?: number;

  constructor(answer: Answer, request: string, { server, isRecovering }: { server: string; isRecovering: boolean }) {
    const passing = [408, 409, 410, 429, ...(isRecovering ? [401, 403] : [])];
    const refuser = admissionRefuser(answer);
    const isPassing = answer.status >= 500 || passing.includes(answer.status) || answer.hasExpiredCredentials === true;
    super(describe(answer, request, server), refuser ? refuser === 'failed-webhook' : isPassing);
    const { freshToken, message } = statusOf(answer);
    this.freshToken = freshToken;
    this.status = answer.status;
    this.said = message;
    this.isFromAdmission = refuser !== undefined;
    this.isAboutAccess = !refuser && (answer.status === 401 || missingPermission(answer) !== undefined);
    this.retryAfter = retryAfter(answer);
  }
}

function describe(answer: Answer, request: string, server: string): string {
  const { message } = statusOf(answer);
  const permission = missingPermission(answer);
  if (permission) return `Missing permission to ${permission} on ${server}: ${message}`;
  if (answer.status === 401 && !admissionRefuser(answer))
    return `${server} rejects the credentials (401 Unauthorized). Log in or renew the token.`;
  return `${server} answered ${request} with ${answer.status}: ${message}`;
}

/** For `.catch`: turns these answers into `undefined`. */
export function unless(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof ApiFailure && !error.isFromAdmission && statuses.includes(error.status)) return undefined;
    throw error;
  };
}
