/** A shell reports a process that a signal ended as 128 plus the signal's number, so drainward does too. */
export const SIGNALS = { SIGINT: 130, SIGTERM: 143 } as const;

/** If the output is piped to a program that ends early, such as `head`, the drain must still go on. */
export function ignoreClosedOutput(): void {
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
}

/** Exits as soon as the output is written, because idle connections would keep the process alive. */
export function leave(status: number): Promise<never> {
  return new Promise(() => process.stderr.write('', () => process.stdout.write('', () => process.exit(status))));
}
