#!/usr/bin/env node
import { fileURLToPath } from 'node:url';
import { CommanderError } from 'commander';
import { printableLines } from '../shared/printable.js';
import { COMPLETE } from './completion/scripts.js';
import { ignoreClosedOutput, leave } from './process.js';
import { buildProgram } from './program.js';

const BAD_INPUT = 2;
/** This file is built into `dist/cli`, two folders below the manual. */
const PACKAGE = fileURLToPath(new URL('../..', import.meta.url));

ignoreClosedOutput();

let exitCode = 0;
const program = buildProgram(async (call) => {
  exitCode = await (await import('./run.js')).run(call);
});
program.addHelpText(
  'afterAll',
  `\nThe manual starts at ${PACKAGE}README.md\nThe pages that messages name, such as docs/blockers.md, are in the same folder.`,
);
for (const command of [program, ...program.commands]) {
  command.configureOutput({ outputError: (text, write) => write(printableLines(text)) });
}

try {
  const [first, ...words] = process.argv.slice(2);
  if (first === COMPLETE) exitCode = await (await import('./completion/complete.js')).complete(program, words);
  else await program.parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) throw error;
  exitCode = error.exitCode === 0 ? 0 : BAD_INPUT;
  if (exitCode !== 0 && process.argv.includes('--json')) {
    process.stdout.write(
      `${printableLines(JSON.stringify({ version: 1, exitCode, error: error.message }, null, 2))}\n`,
    );
  }
}
await leave(exitCode);
