import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { limitCpu } from './cpu-limit.js';

export interface FunctionSpec {
  readonly name: string;
  readonly bundle: string;
  readonly env: Record<string, string>;
  readonly timeoutSeconds: number;
  /** @default this process's Node */
  readonly node?: string;
  /** Gives the process only the share of a core that Lambda gives a function of this size. */
  readonly memoryMb?: number;
}

interface Answer {
  readonly id: number;
  readonly result?: unknown;
  readonly error?: { name: string; message: string };
  readonly peakMegabytes?: number;
  readonly cpuSeconds?: number;
}

/** Lambda gives a function one whole core at this size, and a smaller one its share of that. */
export const MEGABYTES_A_CORE = 1769;
const RUNTIME = fileURLToPath(new URL('runtime.mjs', import.meta.url));

/** Runs a built bundle in a process of its own. Unlike Lambda, it serves concurrent invocations from that one process. */
export class FunctionHost {
  readonly log: string[] = [];
  onLog: ((line: string) => void) | undefined;
  peakMegabytes = 0;
  /** Since the process started. */
  cpuSeconds = 0;
  private readonly waiting = new Map<number, (answer: Answer) => void>();
  private child: ChildProcess | undefined;
  private started: Promise<unknown> | undefined;
  private count = 0;

  constructor(readonly spec: FunctionSpec) {}

  /** Resolves when the bundle is loaded. */
  start(): Promise<unknown> {
    if (this.started !== undefined) return this.started;
    const { name, bundle, env, node, memoryMb } = this.spec;
    const child = fork(RUNTIME, [bundle], {
      execPath: node,
      // The product's jitter is then the same in every run.
      execArgv: ['--random-seed=1'],
      silent: true,
      env: { ...env, AWS_LAMBDA_FUNCTION_NAME: name },
    });
    this.child = child;
    if (memoryMb) limitCpu(child, memoryMb / MEGABYTES_A_CORE);
    for (const input of [child.stdout, child.stderr]) {
      if (!input) continue;
      createInterface({ input }).on('line', (line) => {
        this.log.push(line);
        this.onLog?.(line);
      });
    }
    child.on('message', (answer: Answer) => this.waiting.get(answer.id)?.(answer));
    child.once('close', () => {
      const error = {
        name: 'Runtime.ExitError',
        message: `${name} exited: ${this.log.slice(-12).join('\n').slice(-2000)}`,
      };
      for (const [id, settle] of this.waiting) settle({ id, error });
    });
    this.started = this.answerTo(0);
    return this.started;
  }

  async invoke<T = unknown>(payload: unknown): Promise<T> {
    await this.start();
    const id = ++this.count;
    const answer = this.answerTo(id);
    this.child?.send({ id, payload, timeoutMs: this.spec.timeoutSeconds * 1000 });
    return (await answer) as T;
  }

  /** The next invocation is a cold start. */
  async stop(): Promise<void> {
    const { child } = this;
    this.child = undefined;
    if (child?.exitCode === null && child.kill('SIGKILL')) await once(child, 'close');
    this.started = undefined;
  }

  private answerTo(id: number): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.waiting.set(id, ({ result, error, peakMegabytes = 0, cpuSeconds = 0 }) => {
        this.cpuSeconds = cpuSeconds;
        this.waiting.delete(id);
        this.peakMegabytes = Math.max(this.peakMegabytes, peakMegabytes);
        if (error) reject(Object.assign(new Error(error.message), { name: error.name }));
        else resolve(result);
      });
    });
  }
}
