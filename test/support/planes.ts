import { afterAll, expect } from 'vitest';
import { Sandbox } from '../../sandbox/index.js';
import { waitFor } from '../../sandbox/wait.js';

/**
 * After a compaction, a watch of the API server's own that is renewed must list again, and until then the server judges
 * by old roles and webhooks. A control plane that serves one file is gone before that can happen.
 */
const SHARED_FLAGS = ['--etcd-compaction-interval=0'];

/** The last sandbox on this worker's control plane, and the file that has it. It ends with the worker. */
let last: Promise<Sandbox | undefined> = Promise.resolve(undefined);
let lastFile: string | undefined;

/** A new sandbox, on this worker's control plane unless the file needs other flags or has that one already. */
export async function sandboxForFile(options = {}, file = expect.getState().testPath): Promise<Sandbox> {
  if (options.apiServerFlags || options.lean || file === lastFile) {
    const own = await Sandbox.start(options);
    afterAll(() => own.stop());
    return own;
  }
  const next = last.then((previous) =>
    previous ? takeOver(previous, options) : Sandbox.start({ ...options, apiServerFlags: SHARED_FLAGS }),
  );
  // A sandbox that fails to start stops its control plane, and the next file starts another.
  [last, lastFile] = [next.catch(() => undefined), file];
  return next;
}

/** The API server enforces a deleted admission policy for up to a second more, so wait until ours has stopped biting. */
async function takeOver(previous, kinds) {
  const sandbox = await previous.replace(kinds);
  await waitFor(async () => (await trespass(sandbox)).status === 0);
  return sandbox;
}

/** A write in drainward's name that its admission policy refuses, and nothing else does. */
export const trespass = (sandbox) =>
  sandbox.kubectl([
    ...['label', 'configmap', 'kube-root-ca.crt', 'a=b', '--dry-run=server'],
    ...['--as=system:serviceaccount:drainward:drainward', '--as-group=system:masters'],
  ]);
