import type { ChildProcess } from 'node:child_process';
import { cpuMillisecondsOf } from './cpu-time.js';

const LOOKS_EVERY_MS = 20;
/** Time that a process has left unused is not saved up for later. */
const MOST_CREDIT_MS = 50;

/** Pauses a process whenever it has used more than its share of a core, as a cgroup's quota would. */
export function limitCpu(child: ChildProcess, share: number): void {
  let [credit, used, lookedAt] = [0, 0, performance.now()];
  const timer = setInterval(() => {
    const [total, now] = [cpuMillisecondsOf(child.pid), performance.now()];
    credit = Math.min(MOST_CREDIT_MS, credit + (now - lookedAt) * share - (total - used));
    [used, lookedAt] = [total, now];
    child.kill(credit < 0 ? 'SIGSTOP' : 'SIGCONT');
  }, LOOKS_EVERY_MS);
  child.once('exit', () => clearInterval(timer));
}
