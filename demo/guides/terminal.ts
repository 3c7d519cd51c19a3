import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Sandbox } from '../../sandbox/index.js';

/** The sandbox has no AWS CLI. All that a guide asks of one is a reboot, which a Node shows as a new boot id. */
const AWS_STAND_IN = `#!/bin/sh
[ "$1 $2" = 'ec2 reboot-instances' ] || { echo "The sandbox's aws can only reboot a node in a roll." >&2; exit 1; }
kubectl patch node "$DRAINWARD_NODE" --subresource=status -p '{"status":{"nodeInfo":{"bootID":"'$$'"}}}' >/dev/null
`;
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
    this.settings = sandbox.env('kubectl');
    mkdirSync(this.bin);
    for (const name of ['kubectl', 'oc']) symlinkSync(sandbox.programs.kubectl, join(this.bin, name));
    for (const name of ['drainward', 'kubectl-safe_drain'])
      symlinkSync(join(dist, `cli/${name}.js`), join(this.bin, name));
    writeFileSync(join(this.bin, 'aws'), AWS_STAND_IN, { mode: 0o755 });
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
