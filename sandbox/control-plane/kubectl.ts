import { execFile } from 'node:child_process';
import type { ControlPlane, Identity } from './index.js';

export interface KubectlOptions {
  /** @default 'kubectl' */
  readonly as?: Identity;
  readonly input?: string;
  readonly env?: Record<string, string>;
}

export interface KubectlResult {
  readonly status: number;
  readonly stdout: string;
  readonly stderr: string;
}

/** Runs the real kubectl. A failure is an exit status, not an exception. */
export function runKubectl(
  program: string,
  plane: ControlPlane,
  args: string[],
  options: KubectlOptions = {},
): Promise<KubectlResult> {
  // Its own home, so that the user's settings and cache stay out of it.
  const env = { KUBECONFIG: plane.kubeconfig(options.as ?? 'kubectl'), HOME: plane.workspace.folder, ...options.env };
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, { env, maxBuffer: 2 ** 28 }, (error, stdout, stderr) => {
      if (child.exitCode === null || child.exitCode < 0) reject(error);
      else resolve({ status: child.exitCode, stdout, stderr });
    });
    child.stdin?.on('error', () => undefined).end(options.input);
  });
}
