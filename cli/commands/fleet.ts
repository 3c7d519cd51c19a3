import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setFlagsFromString } from 'node:v8';
import { check } from '../../shared/commands/check.js';
import { BadInput, Failure } from '../../shared/errors.js';
import type { Node } from '../../shared/model/cluster.js';
import type { Report } from '../../shared/model/report.js';
import { observing } from '../../shared/observe/observer.js';
import { type Ports, say } from '../../shared/observe/ports.js';
import { quoted } from '../../shared/printable.js';
import { roll } from '../../shared/roll/index.js';
import type { RollHost, RollRequest } from '../../shared/roll/request.js';
import { SECOND } from '../../shared/time.js';
import { within } from '../../shared/wait.js';
import type { Session } from '../session.js';

/** Output is read for only this long after the command ends, because its children may keep the pipes open for ever. */
const LAST_OUTPUT = SECOND / 2;

export function checkCluster({ ports, args, options }: Session): Promise<Report> {
  // `check` holds every pod, and V8 would let the heap grow to four times that between collections.
  setFlagsFromString('--heap-growing-percent=50');
  const { selector, surge, together } = options;
  return observing(ports, (observer) => check(ports, observer, { targets: args, selector, surge, together }));
}

export function rollPool(session: Session): Promise<Report> {
  const { ports, args, options, limits, display } = session;
  const { selector, force, surge, exec, maxUnavailable = '1' } = options;
  if (!/^([1-9]\d{0,5}|([1-9]\d?|100)%)$/.test(maxUnavailable))
    throw new BadInput(
      `--max-unavailable must be a count such as 2, or a share such as 10% (it is ${quoted(maxUnavailable)}).`,
    );
  if (exec?.trim() === '') throw new BadInput('--exec must not be empty.');
  if (options.waitForReboot && !exec)
    throw new BadInput('--wait-for-reboot needs --exec, with the command that reboots the node.');
  const request: RollRequest = {
    targets: args,
    selector,
    force,
    surge,
    exec,
    reason: options.reason,
    maxUnavailable: { amount: Number.parseInt(maxUnavailable, 10), isPercent: maxUnavailable.endsWith('%') },
    waitsForReboot: options.waitForReboot === true,
    startsOver: options.startOver === true,
  };
  const host: RollHost = {
    limits,
    run: (command, node) => runInShell(ports, command, node),
    show: (view) => display.showPool?.(view),
  };
  return observing(ports, (observer) => roll(ports, observer, request, host));
}

/** The node's name is never part of the command's text, so no name can change what the shell runs. */
async function runInShell(ports: Ports, command: string, { name, instanceId = '' }: Node): Promise<void> {
  const env = { ...process.env, DRAINWARD_NODE: name, DRAINWARD_INSTANCE_ID: instanceId };
  const child = spawn(command, { shell: true, env, stdio: ['ignore', 'pipe', 'pipe'] });
  const stop = (): void => void child.kill();
  process.once('exit', stop);
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on('line', (line) =>
      say(ports, { kind: 'roll', subject: name, text: `${name} | ${line}` }),
    );
  }
  const closed = new Promise((resolve) => child.on('close', resolve));
  const [status, signal] = await once(child, 'exit').finally(() => process.off('exit', stop));
  await within(LAST_OUTPUT, closed);
  if (status !== 0) throw new Failure(`the command ended with ${signal ?? `status ${status}`}`);
}
