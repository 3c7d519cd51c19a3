import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../sandbox/wait.js';
import { ROOT } from '../../scripts/bundles.js';
import { startCold, startWarm } from './processes.js';
import { timingsEnv } from './timings.js';

export const DIST = join(ROOT, 'dist');
export const BIN = join(DIST, 'cli/drainward.js');

/** A PATH on which a shell or kubectl finds the built programs by their names. */
export function pathWithPrograms(folder) {
  mkdirSync(folder, { recursive: true });
  for (const name of ['drainward', 'kubectl-safe_drain']) symlinkSync(join(DIST, `cli/${name}.js`), join(folder, name));
  return [folder, dirname(process.execPath), '/usr/bin', '/bin'].join(':');
}

/** Node reads these only as it starts. */
const needsNewProcess = (env) => Object.keys(env).some((name) => /^(NODE_|SSL_|LANG|LC_)/.test(name));

/** Starts the built command. `text` is both of its outputs so far. */
export function startCli(args, { env = {}, input = undefined, bin = BIN } = {}) {
  const start = input !== undefined || needsNewProcess(env) ? startCold : startWarm;
  const child = start({ bin, args, env: { ...timingsEnv(), ...env }, input }, (name, chunk) => {
    run[name] += chunk;
    run.text += chunk;
  });
  const run = { child, stdout: '', stderr: '', text: '', status: undefined, done: undefined };
  run.done = child.ended.then((status) => {
    run.status = status;
    const { stdout, stderr, text } = run;
    return { status, stdout, stderr, text, json: args.includes('--json') && stdout ? JSON.parse(stdout) : undefined };
  });
  return run;
}

/**
 * Stops a command that is blocked, once each fact has held. A fact is a text or a pattern in its output, or a function.
 * It is an error if the command ends by itself.
 */
export async function stopAt(run, ...facts) {
  const hasEnded = () => run.status !== undefined;
  for (const fact of facts) {
    const isSaid = () => (typeof fact === 'string' ? run.text.includes(fact) : fact.test(run.text));
    const holds = typeof fact === 'function' ? fact : isSaid;
    await waitFor(() => hasEnded() || holds(run), { what: String(fact) }).catch((cause) => {
      throw new Error(`${cause.message}\n${run.text}`, { cause });
    });
  }
  // A blocker is printed before the requests of the same decision are sent, and a wrong one must have time to arrive.
  await sleep(300);
  if (hasEnded()) throw new Error(`The command was not blocked, and ended with status ${run.status}:\n${run.text}`);
  run.child.abandon();
  await run.done;
  return run;
}

/** The blockers that a command has reported so far. */
export function blockersIn({ text }) {
  const lines = text.matchAll(/ waiting: (\S+) (.*)\. See docs\/blockers\.md#([\w-]+)\./g);
  return [...lines].map(([, object, reason, kind]) => ({ kind, object, reason }));
}

/** The fact that a command has reported a kind of blocker for this many objects. */
export function blockedBy(kind, count = 1) {
  return (run) => blockersIn(run).filter((blocker) => blocker.kind === kind).length >= count;
}
