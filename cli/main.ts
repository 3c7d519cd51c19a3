#!/usr/bin/env node
import { CommanderError } from 'commander';
import { printableLines } from '../shared/printable.js';
import { buildProgram } from './program.js';

const BAD_INPUT = 2;

// A reader that has gone, such as `head`, must not stop a drain half-way.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

let exitCode = 0;
const program = buildProgram(async (call) => {
  exitCode = await (await import('./run.js')).run(call);
});
for (const command of [program, ...program.commands]) {
  command.configureOutput({ outputError: (text, write) => write(printableLines(text)) });
}

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) throw error;
  exitCode = error.exitCode === 0 ? 0 : BAD_INPUT;
  if (exitCode !== 0 && process.argv.includes('--json')) {
    process.stdout.write(
      `${printableLines(JSON.stringify({ version: 1, exitCode, error: error.message }, null, 2))}\n`,
    );
  }
}
// Kept-alive connections would hold the process, so it leaves as soon as its output is written.
process.stderr.write('', () => process.stdout.write('', () => process.exit(exitCode)));
