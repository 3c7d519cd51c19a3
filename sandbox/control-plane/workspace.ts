import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';

/**
 * A shell script that kills the programs and removes the folder when its input closes. That happens however this
 * process ends, even by SIGKILL.
 */
const REAPER = 'while read -r line; do pids=$line; done; [ -z "$pids" ] || kill -9 $pids; rm -rf "$1" || rm -rf "$1"';

/** A temporary folder and the programs that run in it. Neither outlives this process. */
export class Workspace {
  readonly folder = mkdtempSync(join(tmpdir(), 'drainward-sandbox-'));
  private readonly children = new Set<ChildProcess>();
  private readonly reaper = spawn('/bin/sh', ['-c', REAPER, 'reaper', this.folder], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  private failure: Error | undefined;

  constructor() {
    process.once('exit', this.removeAtExit);
  }

  path(name: string): string {
    return join(this.folder, name);
  }

  write(name: string, content: string | object): string {
    writeFileSync(this.path(name), typeof content === 'string' ? content : JSON.stringify(content), { mode: 0o600 });
    return this.path(name);
  }

  names(): string[] {
    return readdirSync(this.folder);
  }

  keepOnly(names: readonly string[]): void {
    for (const name of this.names()) if (!names.includes(name)) rmSync(this.path(name), { recursive: true });
  }

  run(program: string, args: string[], env: Record<string, string> = {}): ChildProcess {
    const logFile = this.path(`${basename(program)}.log`);
    const log = openSync(logFile, 'a');
    // Detached, so that Ctrl-C reaches only the program that owns the sandbox.
    const child = spawn(program, args, { cwd: this.folder, env, detached: true, stdio: ['ignore', log, log] });
    closeSync(log);
    child.once('error', (error) => {
      this.failure ??= error;
      this.forget(child);
    });
    child.once('exit', (status, signal) => {
      this.forget(child);
      if (!child.killed) this.failure ??= new Error(`${program} ended with ${status ?? signal}:\n${tail(logFile)}`);
    });
    this.children.add(child);
    this.tellReaper();
    return child;
  }

  /** Throws, with the end of its log, if a program has ended unasked. */
  assertRunning(): void {
    if (this.failure) throw this.failure;
  }

  async kill(child: ChildProcess): Promise<void> {
    if (!this.children.has(child)) return;
    child.kill('SIGKILL');
    await once(child, 'exit');
  }

  async remove(): Promise<void> {
    await Promise.all([...this.children].map((child) => this.kill(child)));
    process.off('exit', this.removeAtExit);
    this.reaper.stdin.end();
    if (this.reaper.exitCode === null && this.reaper.signalCode === null) await once(this.reaper, 'exit');
  }

  private readonly removeAtExit = (): void => {
    for (const child of this.children) child.kill('SIGKILL');
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 });
    this.reaper.kill('SIGKILL');
  };

  private forget(child: ChildProcess): void {
    this.children.delete(child);
    this.tellReaper();
  }

  private tellReaper(): void {
    this.reaper.stdin.write(`${[...this.children].map((child) => child.pid).join(' ')}\n`);
  }
}

function tail(file: string): string {
  return readFileSync(file, 'utf8').trimEnd().split('\n').slice(-10).join('\n');
}
