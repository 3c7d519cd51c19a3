import { formatDuration } from '../../shared/config/duration.js';
import type { RollStatus, RollStep } from '../../shared/model/roll.js';
import { printable } from '../../shared/printable.js';
import { tally } from '../../shared/roll/pure/progress.js';
import { askedBy } from '../../shared/text/accounts.js';
import { SECOND } from '../../shared/time.js';
import type { Line } from './account.js';
import type { Style } from './display.js';

const BAR_WIDTH = 24;
const MOST_WAITING = 3;

export const STEP_WORDS: Record<RollStep, string> = {
  waiting: 'waiting for its turn',
  launching: 'waiting for its replacement',
  draining: 'draining',
  moving: 'waiting for its pods to be Ready elsewhere',
  running: 'being treated',
  returning: 'waiting for the node to come back',
  recovering: 'waiting for the node and its pods to be whole',
  retiring: 'being retired',
  'backing-out': 'removing its extra instance',
  stopped: 'stopped',
};

const METHODS = {
  drain: 'drains',
  reboot: 'drains and reboots',
  replace: 'replaces',
  exec: 'drains and runs a command for',
};

function timeLeft({ secondsLeft, beginsAt }: RollStatus): string {
  if (beginsAt) return `, and the next begins at ${beginsAt}`;
  return secondsLeft === undefined ? '' : `, about ${formatDuration(secondsLeft * SECOND)} left`;
}

function table(rows: readonly (readonly string[])[]): string[] {
  const widthOf = (column: number): number => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  return rows.map((row) => `  ${row.map((cell, column) => cell.padEnd(widthOf(column))).join('  ')}`.trimEnd());
}

/** A row for each node that has its turn, and for the next few. */
function nodeRows({ left }: RollStatus, now?: number): string[] {
  const waiting = left.filter(({ step }) => step === 'waiting');
  const shown = [...left.filter(({ step }) => step !== 'waiting'), ...waiting.slice(0, MOST_WAITING)];
  const rows = shown.map(({ name, zone = '', step, since, outcome, message, owner, extra }) => [
    name,
    zone,
    `${STEP_WORDS[step]}${outcome ? `: ${message ?? outcome}` : ''}${extra ? ` (extra in ${owner}: ${extra})` : ''}`,
    since && now ? formatDuration(now - Date.parse(since)) : '',
  ]);
  return [...table(rows), ...(waiting.length > MOST_WAITING ? [`  and ${waiting.length - MOST_WAITING} more`] : [])];
}

/** The live table. A node that is draining also has its own lines in the live view. */
export function poolLines(roll: RollStatus, style: Style): string[] {
  const { done, left } = roll;
  const total = Math.max(1, done + left.length);
  const out = left.filter(({ step }) => step !== 'waiting');
  const [doneCells, outCells] = [Math.floor((done * BAR_WIDTH) / total), Math.ceil((out.length * BAR_WIDTH) / total)];
  const bar =
    style.green('█'.repeat(doneCells)) +
    style.cyan('▓'.repeat(outCells)) +
    style.dim('░'.repeat(Math.max(0, BAR_WIDTH - doneCells - outCells)));
  return [`${style.bold('Roll')} ${bar} ${tally(roll)}${timeLeft(roll)}`, ...nodeRows(roll, Date.now()).map(printable)];
}

/** For `status`. `waits` are its blockers, in the form that the other blockers have there. */
export function rollLines(roll: RollStatus, waits: readonly Line[]): Line[] {
  const { id, method, isRemote, startedAt, updatedAt, left, resume, cancel } = roll;
  const isCarried = isRemote && !left.some(({ step }) => step === 'stopped');
  const command = method === 'exec' ? ', with the COMMAND that it was given' : '';
  return [
    [`${id.replace('-', '/')}: ${tally(roll)}${timeLeft(roll)}`, 'bold'],
    `  began ${startedAt}${askedBy(roll)}, and last moved ${updatedAt}`,
    ...nodeRows(roll),
    ...waits,
    isCarried
      ? '  The functions carry it on.'
      : `  If nothing is running it, ${resume ? `go on${command}: ${resume}` : 'run its own command again.'}`,
    `  To cancel it: ${cancel}`,
  ];
}

/** For `--dry-run`. */
export function orderLines({ method = 'drain', left, beginsAt }: RollStatus): Line[] {
  return [
    [
      `The roll ${METHODS[method]} these nodes, in this order${beginsAt ? `, from ${beginsAt} on, when the calendar opens` : ''}:`,
      'bold',
    ],
    ...table(left.map(({ name, zone = '', owner = '', how = '' }, index) => [`${index + 1}.`, name, zone, owner, how])),
  ];
}
