import { storeBeforeLeaving } from '../shared/history/last-write.js';
import { EXIT, errorReport, type Report } from '../shared/model/report.js';
import { printableLines, quoted } from '../shared/printable.js';
import { howToGoOn, reachOf } from './command-lines.js';
import { handle, request, sweep } from './commands/local.js';
import { SCRIPTS } from './completion/scripts.js';
import type { Display } from './output/display.js';
import { openDisplay } from './output/open-display.js';
import { renderReport } from './output/report.js';
import { SIGNALS } from './process.js';
import type { Call } from './program.js';
import { openSession, type Session } from './session.js';

const LEAVES_WORK = ['drain', 'roll', 'finish', 'fence', 'handle', 'sweep'];

async function execute(session: Session): Promise<Report> {
  if (session.command === 'roll') return (await import('./commands/roll.js')).rollPool(session);
  if (session.options.remote) return (await import('./commands/remote.js')).remote(session);
  switch (session.command) {
    case 'handle':
      return handle(session);
    case 'sweep':
      return sweep(session);
    case 'check':
      return (await import('./commands/check.js')).checkCluster(session);
    case 'doctor':
      return (await import('./commands/doctor.js')).doctor(session);
    case 'install':
      return (await import('./commands/setup.js')).install(session);
    case 'uninstall':
      return (await import('./commands/setup.js')).uninstall(session);
    default:
      return request(session);
  }
}

async function answer(call: Call, display: Display): Promise<Report> {
  if (call.command === 'export') return (await import('./commands/export.js')).exportClusters(call);
  if (call.options.allClusters)
    return (await import('./commands/all-clusters.js')).askAllClusters(call, display, execute);
  const session = await openSession(call, display);
  try {
    return await execute(session);
  } finally {
    await storeBeforeLeaving(session.ports, session.unstored);
  }
}

/** Runs one command, prints its report, and gives the exit status. */
export async function run(call: Call): Promise<number> {
  if (call.command === 'completion') return printCompletion(call.args[0] ?? '');
  const display = await openDisplay(call.options);
  for (const [signal, status] of Object.entries(SIGNALS)) {
    process.once(signal, () => {
      display.close();
      const advice = LEAVES_WORK.includes(call.command) ? `\n${howToGoOn(call, display.subjects)}` : '';
      process.stderr.write(printableLines(`\nInterrupted.${advice}\n`), () => process.exit(status));
    });
  }
  const report = await answer(call, display).catch(errorReport);
  display.close();
  if (report.error) process.stderr.write(printableLines(`drainward: ${report.error}\n`));
  if (call.options.json) process.stdout.write(`${printableLines(JSON.stringify(report, null, 2))}\n`);
  else
    process.stdout.write(
      renderReport(report, display.style, reachOf(call.options))
        .map((line) => `${line}\n`)
        .join(''),
    );
  if (!call.options.json && report.results?.some(({ outcome }) => outcome === 'blocked')) {
    const blocked = report.results.filter(({ outcome }) => outcome === 'blocked').map(({ target }) => target);
    if (call.command !== 'undo') process.stdout.write(printableLines(`${howToGoOn(call, new Set(blocked))}\n`));
  }
  return report.exitCode;
}

function printCompletion(shell: string): number {
  const [, script] = Object.entries(SCRIPTS).find(([name]) => name === shell.toLowerCase()) ?? [];
  if (script) process.stdout.write(script);
  else
    process.stderr.write(
      `drainward: The shell must be ${Object.keys(SCRIPTS).join(' or ')} (it is ${quoted(shell)}).\n`,
    );
  return script ? EXIT.done : EXIT.badInput;
}
