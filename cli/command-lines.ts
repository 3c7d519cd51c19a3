import type { Reach } from '../shared/config/schema.js';
import { shellWord } from '../shared/printable.js';
import type { Call, Options } from './program.js';

function flagsFor(values: Record<string, string | undefined>): string[] {
  return Object.entries(values).flatMap(([flag, value]) => (value ? [`--${flag}`, value] : []));
}

/** Gives the flags that a suggested command needs in order to reach the same cluster as this one. */
function whereFlags({ kubeconfig, context, config, cluster, remote }: Options): string[] {
  return [...flagsFor({ kubeconfig, context, config, cluster }), ...(remote ? ['--remote'] : [])];
}

export function reachOf(options: Options): Reach {
  const { kubeconfig, context, remote } = options;
  return { drainward: whereFlags(options), kubectl: remote ? undefined : flagsFor({ kubeconfig, context }) };
}

export function commandLine(words: readonly string[]): string {
  return ['drainward', ...words].map(shellWord).join(' ');
}

export function undoLine(targets: readonly string[], options: Options): string {
  return commandLine(['undo', ...targets, ...whereFlags(options)]);
}

export function howToGoOn({ command, args, options }: Call, subjects: ReadonlySet<string>): string {
  const resume = `  To resume: ${commandLine(process.argv.slice(2).filter((word) => word !== '--start-over'))}`;
  if (command === 'roll') {
    const choice = options.selector === undefined ? args : ['-l', options.selector];
    return [
      options.remote
        ? 'The functions carry the roll on.'
        : 'The roll has stopped. A deployed sweep finishes a drain that has begun, but takes no other node.',
      resume,
      `  To cancel: ${commandLine(['roll', ...choice, '--cancel', ...whereFlags(options)])}`,
    ].join('\n');
  }
  const targets = ['drain', 'finish', 'fence'].includes(command) && args.length > 0 ? args : [...subjects];
  return [
    'Nothing has been undone. If drainward is deployed, its next sweep carries the work on.',
    resume,
    ...(targets.length > 0 ? [`  To undo:   ${undoLine(targets, options)}`] : []),
  ].join('\n');
}
