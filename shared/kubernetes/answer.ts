import type { IncomingHttpHeaders } from 'node:http';
import * as z from 'zod';
import { Failure } from '../errors.js';
import { jsonOrNothing } from '../input/document.js';
import { shortened } from '../printable.js';

export interface Answer {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly text: string;
}

const statusSchema = z.object({
  message: z.string().default(''),
  details: z
    .object({ causes: z.array(z.object({ reason: z.string().optional(), message: z.string().optional() })).optional() })
    .nullish(),
});

export interface Status {
  readonly message: string;
  readonly causes: readonly { reason?: string; message?: string }[];
}

/** Throttling and proxies answer in plain text. */
export function statusOf({ text }: Answer): Status {
  const parsed = statusSchema.safeParse(jsonOrNothing(text));
  if (!parsed.success) return { message: shortened(text.trim(), 300), causes: [] };
  return { message: parsed.data.message, causes: parsed.data.details?.causes ?? [] };
}

export function hasCause(answer: Answer, reason: string): boolean {
  return statusOf(answer).causes.some((cause) => cause.reason === reason);
}

export function isBudgetRefusal(answer: Answer): boolean {
  if (answer.status === 429) return hasCause(answer, 'DisruptionBudget') || /disruption budget/i.test(answer.text);
  return answer.status === 500 && answer.text.includes('more than one PodDisruptionBudget');
}

export function retryAfter({ headers }: Answer): number | undefined {
  const seconds = Number(headers['retry-after']);
  return seconds > 0 ? Math.min(seconds, 300) * 1000 : undefined;
}

/** RBAC's denial, as opposed to an admission webhook's. */
export function missingPermission(answer: Answer): string | undefined {
  if (answer.status !== 403) return undefined;
  const [, verb, resource, group] =
    /cannot (\w+) resource "([^"]+)" in API group "([^"]*)"/.exec(statusOf(answer).message) ?? [];
  return verb && `${verb} ${resource}${group ? `.${group}` : ''}`;
}

export class ApiFailure extends Failure {
  override readonly name = 'ApiFailure';
  readonly status: number;
  /** The same request about any other object would fail too. */
  readonly isAboutAccess: boolean;

  constructor(answer: Answer, request: string, { server, isRecovering }: { server: string; isRecovering: boolean }) {
    const passing = [408, 409, 410, 429, ...(isRecovering ? [401, 403] : [])];
    super(describe(answer, request, server), answer.status >= 500 || passing.includes(answer.status));
    this.status = answer.status;
    this.isAboutAccess = answer.status === 401 || missingPermission(answer) !== undefined;
  }
}

function describe(answer: Answer, request: string, server: string): string {
  const { message } = statusOf(answer);
  const permission = missingPermission(answer);
  if (permission) return `Missing permission to ${permission} on ${server}: ${message}`;
  if (answer.status === 401) return `${server} rejects the credentials (401 Unauthorized). Log in or renew the token.`;
  return `${server} answered ${request} with ${answer.status}: ${message}`;
}

/** For `.catch`: turns these answers into `undefined`. */
export function unless(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof ApiFailure && statuses.includes(error.status)) return undefined;
    throw error;
  };
}
