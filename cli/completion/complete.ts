import { homedir } from 'node:os';
import type { Command, Option } from 'commander';
import { OFFER_FILES, SCRIPTS } from './scripts.js';

const LONGEST_WAIT = 3000;

/** Prints what the last word could become, from the same definitions as `--help`. */
export async function complete(program: Command, words: readonly string[]): Promise<number> {
  const current = words.at(-1) ?? '';
  const { command, awaited, values } = readSoFar(program, words.slice(0, -1));
  const [argument] = command?.registeredArguments ?? [];
  const isFlag = !awaited && current.startsWith('-');
  if (awaited ? awaited.flags.includes('<file>') : !isFlag && argument?.name() === 'file') return OFFER_FILES;

  const candidates = async (): Promise<readonly string[]> => {
    if (awaited) return [];
    if (isFlag)
      return [...(command?.options ?? []), ...program.options].flatMap(({ long }) => long ?? []).concat('--help');
    if (!command) return program.commands.map((each) => each.name());
    if (argument?.name() === 'shell') return Object.keys(SCRIPTS);
    return argument?.name() === 'target' ? nodeNames(values).catch(() => []) : [];
  };
  // Offer only plain words, because a shell would expand any special character in a name.
  const choices = (await candidates()).filter((choice) => choice.startsWith(current) && /^[\w.-]+$/.test(choice));
  process.stdout.write(choices.map((choice) => `${choice}\n`).join(''));
  return 0;
}

interface SoFar {
  command?: Command;
  /** This is set when the last word was an option that still needs its value. */
  awaited?: Option;
  readonly values: Record<string, string>;
}

function readSoFar(program: Command, words: readonly string[]): SoFar {
  const soFar: SoFar = { values: {} };
  for (const word of words) {
    const { awaited, command } = soFar;
    const [, flag = word, inline] = /^(--[^=]+)=(.*)$/.exec(word) ?? [];
    const option =
      awaited ??
      [...(command?.options ?? []), ...program.options].find(({ long, short }) => flag === long || flag === short);
    const value = awaited ? word : inline;
    if (option && value !== undefined) soFar.values[option.name()] = value;
    soFar.awaited = option?.required && value === undefined ? option : undefined;
    if (!option) soFar.command ??= program.commands.find((each) => each.name() === word);
  }
  return soFar;
}

async function nodeNames({ kubeconfig, context }: SoFar['values']): Promise<string[]> {
  const { listNodeNames } = await import('./node-names.js');
  // The shell passes the words as they were typed, so `~` has to be expanded here.
  return listNodeNames({ kubeconfig: kubeconfig?.replace(/^~(?=\/)/, homedir), context }, LONGEST_WAIT);
}
