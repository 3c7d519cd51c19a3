import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { Sandbox } from '../sandbox/index.js';
import { quieten, secondsOf } from './measure.js';
import type { Order } from './probe.js';

/** How long the probe takes to empty these nodes, once it is running and connected. No drain can be much quicker. */
export async function secondsOfProbe(sandbox: Sandbox, nodes: readonly string[]): Promise<number> {
  const { server, ca, tokens } = sandbox.plane;
  const probe = fork(new URL('probe.ts', import.meta.url));
  const exited = once(probe, 'exit');
  const ask = async (message: Order | 'drain'): Promise<void> => {
    probe.send(message);
    await Promise.race([once(probe, 'message'), exited.then(() => Promise.reject(new Error('The probe failed')))]);
  };
  try {
    await ask({ access: { server, ca, token: tokens.kubectl }, nodes });
    await quieten(sandbox, 200);
    return await secondsOf(() => ask('drain'));
  } finally {
    probe.kill();
    await exited;
  }
}
