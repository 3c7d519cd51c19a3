export interface Check {
  readonly name: string;
  readonly status: 'ok' | 'warning' | 'failed' | 'skipped';
  readonly detail: string;
  /** Present for every warning and failure. */
  readonly remedy?: string;
}
