/** The exit status after each signal. */
export const SIGNALS = { SIGINT: 130, SIGTERM: 143 } as const;

/** A reader that has gone, such as `head`, must not stop a drain half-way. */
export function ignoreClosedOutput(): void {
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
}

/** Kept-alive connections would hold the process, so it leaves as soon as its output is written. */
export function leave(status: number): Promise<never> {
  return new Promise(() => process.stderr.write('', () => process.stdout.write('', () => process.exit(status))));
}
