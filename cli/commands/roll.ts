import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { requestRoll } from '../../shared/commands/roll.js';
import { BadInput, Failure } from '../../shared/errors.js';
import { parseRequest } from '../../shared/events/request.js';
import type { Node } from '../../shared/model/cluster.js';
import type { Report } from '../../shared/model/report.js';
import { observing } from '../../shared/observe/observer.js';
import { type Ports, say } from '../../shared/observe/ports.js';
import { hostHere, type RollHost } from '../../shared/roll/host.js';
import { SECOND } from '../../shared/time.js';
import { within } from '../../shared/wait.js';
import type { Session } from '../session.js';
import { payloadOf } from './local.js';

/** Output is read for only this long after the command ends, because its children may keep the pipes open for ever. */
const LAST_OUTPUT = SECOND / 2;

export async function rollPool(session: Session): Promise<Report> {
  const { ports, options, limits, display } = session;
  const { exec, waitForReboot: waitsForReboot } = options;
  const request = { ...parseRequest(payloadOf(session)), exec, waitsForReboot };
  if (exec?.trim() === '') throw new BadInput('--exec must not be empty.');
  if (waitsForReboot && !exec)
    throw new BadInput('--wait-for-reboot needs --exec, with the command that reboots the node.');
  const clash = exec && (['reboot', 'replace', 'remote', 'cancel'] as const).find((flag) => options[flag]);
  if (clash) throw new BadInput(`--exec and --${clash} cannot go together.`);
  if (options.remote) return (await import('./remote-roll.js')).remoteRoll(session);

  const host: RollHost = {
    ...hostHere(ports, limits),
    exec: exec === undefined ? undefined : (node) => runInShell(ports, exec, node),
    show: (status) => display.showRoll?.(status),
  };
  return observing(ports, (observer) => requestRoll(ports, observer, request, host));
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
