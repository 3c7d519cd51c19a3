import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Sandbox } from '../../sandbox/index.js';

const LONGEST_COMMAND_MS = 60_000;

/** Gives a guide an empty folder, and a shell whose programs reach only the sandbox. */
export class Terminal {
  readonly folder: string;
  readonly bin: string;
  readonly settings: Record<string, string>;

  constructor(
    readonly sandbox: Sandbox,
    readonly dist: string,
  ) {
    this.folder = mkdtempSync(sandbox.plane.workspace.path('guide-'));
    this.bin = join(this.folder, '.bin');
    // An old API server cannot say who asks, and the login name then stands in.
    this.settings = { ...sandbox.env('kubectl'), USER: 'kubectl' };
    mkdirSync(this.bin);
    for (const name of ['kubectl', 'oc']) symlinkSync(sandbox.programs.kubectl, join(this.bin, name));
    for (const name of ['drainward', 'kubectl-safe_drain'])
      symlinkSync(join(dist, `cli/${name}.js`), join(this.bin, name));
  }

  write(name: string, text: string): void {
    writeFileSync(join(this.folder, name), text);
  }

  /** Gives what the command printed on both of its outputs, in the order in which it came. */
  async run(command: string, env: Record<string, string> = {}): Promise<{ output: string; status: number | null }> {
    const PATH = [this.bin, dirname(process.execPath), '/usr/bin', '/bin'].join(':');
    const child = spawn('/bin/sh', ['-c', `exec 2>&1; exec ${command}`], {
      cwd: this.folder,
      env: { ...this.settings, ...env, PATH },
      stdio: ['ignore', 'pipe', 'ignore'],
      timeout: LONGEST_COMMAND_MS,
    });
    let output = '';
    child.stdout.setEncoding('utf8').on('data', (chunk: string) => {
      output += chunk;
    });
    const [status] = await once(child, 'close');
    return { output, status };
  }

  /** Runs a command that sets up a scene, and throws if it fails, because the guide would then make no sense. */
  async mustRun(command: string, env: Record<string, string> = {}): Promise<void> {
    const { output, status } = await this.run(command, env);
    if (status !== 0) throw new Error(`${command} ended with status ${status}:\n${output}`);
  }
}
