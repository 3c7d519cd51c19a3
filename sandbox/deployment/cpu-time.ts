import { readFileSync } from 'node:fs';

const MS_A_TICK = 10;

/** The processor time that a process has used so far, as Linux counts it. */
export function cpuMillisecondsOf(pid: number | undefined): number {
  const [, user = '0', system = '0'] =
    /\) (?:\S+ ){11}(\d+) (\d+)/.exec(readFileSync(`/proc/${pid}/stat`, 'utf8')) ?? [];
  return (Number(user) + Number(system)) * MS_A_TICK;
}
