import type { ChildProcess } from 'node:child_process';
import { readFileSync } from 'node:fs';

const LOOKS_EVERY_MS = 20;
/** Time that a process has left unused is not saved up for later. */
const MOST_CREDIT_MS = 50;
const MS_A_TICK = 10;

/** Pauses a process whenever it has used more than its share of a core, as a cgroup's quota would. */
export function limitCpu(child: ChildProcess, share: number): void {
  let [credit, used, lookedAt] = [0, 0, performance.now()];
  const timer = setInterval(() => {
    const [, user = '0', system = '0'] =
      /\) (?:\S+ ){11}(\d+) (\d+)/.exec(readFileSync(`/proc/${child.pid}/stat`, 'utf8')) ?? [];
    const [total, now] = [(Number(user) + Number(system)) * MS_A_TICK, performance.now()];
    credit = Math.min(MOST_CREDIT_MS, credit + (now - lookedAt) * share - (total - used));
    [used, lookedAt] = [total, now];
    child.kill(credit < 0 ? 'SIGSTOP' : 'SIGCONT');
  }, LOOKS_EVERY_MS);
  child.once('exit', () => clearInterval(timer));
}
