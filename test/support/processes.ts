import { fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

const WARM_PROCESS = fileURLToPath(new URL('warm-process.mjs', import.meta.url));
const OUTPUTS = ['stdout', 'stderr'];
/** A warm process ends each of a command's outputs with its exit status, between two of these. */
const END = '\0';

let seed = 0;
/** The jitter is seeded, but differs between commands that race. */
const seedFlag = () => `--random-seed=${++seed}`;

/** Starts a program in a process of its own. `ended` gives its exit status, and `abandon` ends it with no clean-up. */
export function startCold({ bin, args, env, input }, onOutput) {
  const child = spawn(process.execPath, [seedFlag(), bin, ...args], { env });
  for (const name of OUTPUTS) child[name].setEncoding('utf8').on('data', (chunk) => onOutput(name, chunk));
  child.stdin.on('error', () => {}).end(input);
  return {
    ended: once(child, 'close').then(([status]) => status),
    kill: (signal) => child.kill(signal),
    abandon: () => child.kill('SIGKILL'),
  };
}

const idle = new Set();

function newWarmProcess() {
  // Loading Node's public certificate authorities is a twelfth of a start, and no server here needs them.
  const child = fork(WARM_PROCESS, {
    execArgv: [seedFlag(), '--use-openssl-ca'],
    env: { SSL_CERT_FILE: '/dev/null' },
    silent: true,
  });
  child.stdin.end();
  for (const name of OUTPUTS) child[name].setEncoding('utf8');
  return child.once('exit', () => idle.delete(child));
}

/** Passes on what the next command prints to a stream, and then gives its exit status. */
function followCommand(stream, onText) {
  return new Promise((resolve) => {
    let ending = '';
    stream.removeAllListeners('data').on('data', (chunk) => {
      const [text] = ending ? [''] : chunk.split(END);
      onText(text);
      ending += chunk.slice(text.length);
      const [, status, after] = ending.split(END);
      if (after !== undefined) resolve(JSON.parse(status));
    });
  });
}

/**
 * Like `startCold`, but in a process that has run other commands, which costs a quarter as much. The command has that
 * process to itself, so `kill` sends a real signal. `abandon` keeps the process for the next command.
 */
export function startWarm({ bin, args, env }, onOutput) {
  const child = [...idle].at(-1) ?? newWarmProcess();
  idle.delete(child);
  let isOurs = true;
  const statuses = OUTPUTS.map((name) => followCommand(child[name], (text) => onOutput(name, text)));
  const ended = new Promise((resolve) => {
    child.once('close', resolve);
    void Promise.all(statuses).then(([status]) => {
      child.off('close', resolve);
      isOurs = false;
      if (!child.killed) idle.add(child);
      resolve(status);
    });
  });
  // If the process has gone, `ended` says so.
  const send = (message) => child.send(message, () => {});
  send({ bin, args, env });
  return { ended, kill: (signal) => isOurs && child.kill(signal), abandon: () => isOurs && send('abandon') };
}
