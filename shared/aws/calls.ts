import { Failure, messageOf } from '../errors.js';
import { SECOND } from '../time.js';
import { type RequestHandler, requestHandler } from './handler.js';

/** EC2 takes no more values than this in one call's filters. */
export const MOST_FILTER_VALUES = 200;

/** What is not given comes from the SDK's usual settings. */
export interface AwsSettings {
  readonly region?: string;
  readonly endpoint?: string;
  readonly requestTimeout?: number;
}

export interface ClientSettings {
  readonly endpoint?: string;
  readonly maxAttempts: number;
  readonly region?: string;
  readonly requestHandler: RequestHandler;
}

/** For calls that change something. The SDK must not repeat one, because a repeat has to be a new decision. */
export function writerSettings(settings?: AwsSettings): ClientSettings {
  return { ...clientSettings(settings), maxAttempts: 1 };
}

/** Settings for reads, which the SDK may repeat. */
export function clientSettings({
  endpoint,
  region: given,
  requestTimeout = 5 * SECOND,
}: AwsSettings = {}): ClientSettings {
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  // AWS's own CLI reads both, and this SDK only the first.
  const region = given || process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || undefined;
  return { endpoint, region, maxAttempts: 4, requestHandler: requestHandler(requestTimeout) };
}

export class AwsFailure extends Failure {
  override readonly name = 'AwsFailure';

  constructor(
    message: string,
    isTransient: boolean,
    readonly code: string,
    cause: unknown,
  ) {
    super(message, isTransient, { cause });
  }
}

const NOT_SET_UP = 'NotSetUp';
const DENIED = /AccessDenied|UnauthorizedOperation/;

/** No credentials or no region: this machine is not meant to reach AWS. */
export function isNotSetUp(error: unknown): boolean {
  return error instanceof AwsFailure && error.code === NOT_SET_UP;
}

/**
 * What has gone has no tags, so a right that depends on a tag is denied for it. After a denial, this asks `hasGone`
 * before the permissions get the blame.
 */
export async function isDeniedAsGone(error: unknown, hasGone: () => Promise<boolean>): Promise<boolean> {
  return isDenied(error) && (await hasGone().catch(() => false));
}

export function isDenied(error: unknown): boolean {
  return error instanceof AwsFailure && DENIED.test(error.code);
}

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof AwsFailure && error.code === code;
}

/** Makes a call, and names its IAM action, such as `ec2:DescribeInstances`, in any failure. */
export async function called<T>(action: string, call: () => Promise<T>): Promise<T> {
  try {
    return await call();
  } catch (error) {
    const { name = '', $metadata } = error as { name?: string; $metadata?: { httpStatusCode?: number } };
    const message = messageOf(error);
    if (name === 'CredentialsProviderError' || message.includes('Region is missing')) {
      throw new AwsFailure(`AWS is not set up for ${action}: ${message}`, false, NOT_SET_UP, error);
    }
    if (DENIED.test(name)) {
      throw new AwsFailure(`Missing AWS permission ${action}: ${message}`, false, name, error);
    }
    const status = $metadata?.httpStatusCode;
    const isTransient =
      status === undefined || status >= 500 || /Throttl|LimitExceeded|TooManyRequests|Contention/.test(name);
    throw new AwsFailure(`AWS ${action} failed: ${message}${status ? ` (${name})` : ''}`, isTransient, name, error);
  }
}

/** Takes one of the SDK's paginators to its end. */
export function allPages<Page, T>(
  action: string,
  pages: AsyncIterable<Page>,
  itemsOf: (page: Page) => T[],
): Promise<T[]> {
  return called(action, async () => {
    const items: T[] = [];
    for await (const page of pages) items.push(...itemsOf(page));
    return items;
  });
}
