import { errorReport, type Report } from '../shared/model/report.js';
import { printableLines, shellWord } from '../shared/printable.js';
import { handle, request, sweep } from './commands/local.js';
import { openDisplay } from './output/open-display.js';
import { renderReport } from './output/report.js';
import type { Call } from './program.js';
import { openSession, type Session } from './session.js';

const SIGNALS = { SIGINT: 130, SIGTERM: 143 } as const;
const LEAVES_WORK = ['drain', 'finish', 'fence', 'handle', 'sweep'];

async function execute(session: Session): Promise<Report> {
  if (session.options.remote) return (await import('./commands/remote.js')).remote(session);
  switch (session.command) {
    case 'handle':
      return handle(session);
    case 'sweep':
      return sweep(session);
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

/** Runs one command, prints its report, and gives the exit status. */
export async function run(call: Call): Promise<number> {
  const display = await openDisplay(call.options);
  for (const [signal, status] of Object.entries(SIGNALS)) {
    process.once(signal, () => {
      display.close();
      const advice = LEAVES_WORK.includes(call.command) ? `\n${howToGoOn(call, display.subjects)}` : '';
      process.stderr.write(printableLines(`\nInterrupted.${advice}\n`), () => process.exit(status));
    });
  }
  const report = await openSession(call, display).then(execute).catch(errorReport);
  display.close();
  if (report.error) process.stderr.write(printableLines(`drainward: ${report.error}\n`));
  if (call.options.json) process.stdout.write(`${printableLines(JSON.stringify(report, null, 2))}\n`);
  else
    process.stdout.write(
      renderReport(report, display.style)
        .map((line) => `${line}\n`)
        .join(''),
    );
  if (!call.options.json && report.results?.some(({ outcome }) => outcome === 'blocked')) {
    const blocked = report.results.filter(({ outcome }) => outcome === 'blocked').map(({ target }) => target);
    if (call.command !== 'undo') process.stdout.write(printableLines(`${howToGoOn(call, new Set(blocked))}\n`));
  }
  return report.exitCode;
}

function howToGoOn({ command, args, options }: Call, subjects: ReadonlySet<string>): string {
  const targets = ['drain', 'finish', 'fence'].includes(command) ? args : [...subjects];
  const { kubeconfig, context, config, cluster, remote } = options;
  const where = Object.entries({ kubeconfig, context, config, cluster }).flatMap(([flag, value]) =>
    value ? [`--${flag}`, value] : [],
  );
  const line = (words: readonly string[]): string => ['drainward', ...words].map(shellWord).join(' ');
  return [
    'What was begun stays as it is, and a deployed sweep carries it on.',
    `  To resume: ${line(process.argv.slice(2))}`,
    ...(targets.length > 0
      ? [`  To undo:   ${line(['undo', ...targets, ...where, ...(remote ? ['--remote'] : [])])}`]
      : []),
  ].join('\n');
}
