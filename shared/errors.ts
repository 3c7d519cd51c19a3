/** The caller's mistake. It is thrown before anything is written. */
export class BadInput extends Error {
  override readonly name = 'BadInput';
}

/** The cluster that was reached is not the one that was named. It ends a whole command, not just one of its parts. */
export class WrongCluster extends BadInput {}

/** A safety rule forbids what was asked. */
export class Refused extends Error {
  override readonly name = 'Refused';
}

/** The cluster or AWS did not do what was asked. A transient failure is worth another try. */
export class Failure extends Error {
  override readonly name: string = 'Failure';
  /** How long the server has asked us to wait before trying again. */
  readonly retryAfter?: number;

  constructor(
    message: string,
    readonly isTransient: boolean = false,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function isTransient(error: unknown): boolean {
  return error instanceof Failure && error.isTransient;
}

export function retryAfterOf(error: unknown): number {
  return (error instanceof Failure && error.retryAfter) || 0;
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}
