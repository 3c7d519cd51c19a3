import type { PoolView, RollStep } from '../../shared/model/roll.js';
import { printable } from '../../shared/printable.js';
import type { Style } from './display.js';

const BAR_WIDTH = 24;

const STEPS: Partial<Record<RollStep, string>> = {
  moving: 'waiting for its pods to be Ready elsewhere',
  running: 'running the command',
  returning: 'waiting for the node to come back',
  stopped: 'stopped',
};

/**
 * Draws a bar for the whole pool, and a line for each node that has been drained but is not done yet. A node that is
 * still draining has its own lines in the live view.
 */
export function poolLines({ done, left }: PoolView, style: Style): string[] {
  const total = Math.max(1, done + left.length);
  const out = left.filter(({ step }) => step !== 'waiting');
  const [doneCells, outCells] = [Math.floor((done * BAR_WIDTH) / total), Math.ceil((out.length * BAR_WIDTH) / total)];
  const bar =
    style.green('█'.repeat(doneCells)) +
    style.cyan('▓'.repeat(outCells)) +
    style.dim('░'.repeat(Math.max(0, BAR_WIDTH - doneCells - outCells)));
  return [
    `${style.bold('Roll')} ${bar} ${done} done, ${out.length} under way, ${left.length - out.length} waiting`,
    ...out.flatMap(({ name, step }) => (STEPS[step] ? [`  ${printable(name)}: ${STEPS[step]}`] : [])),
  ];
}
