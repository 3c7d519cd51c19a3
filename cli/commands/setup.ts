import { createInterface } from 'node:readline/promises';
import { BadInput, Failure } from '../../shared/errors.js';
import { loadKubeconfig, readPem } from '../../shared/kubernetes/kubeconfig/load.js';
import { type Report, reportOf } from '../../shared/model/report.js';
import { observing } from '../../shared/observe/observer.js';
import { printable } from '../../shared/printable.js';
import type { Proposal } from '../../shared/setup/change.js';
import type { Endpoint } from '../../shared/setup/credentials.js';
import { proposeInstall } from '../../shared/setup/install.js';
import { proposeUninstall } from '../../shared/setup/uninstall.js';
import { manifestsAsYaml } from '../../shared/setup/yaml.js';
import { decidingAgain } from '../../shared/wait.js';
import type { Session } from '../session.js';

const PIPED_ANSWER_MS = 1000;

export async function install(session: Session): Promise<Report> {
  const { ports, options } = session;
  const store = options.storeCredentials ? await endpointOf(session) : undefined;
  return observing(ports, async (observer) => {
    const proposal = await proposeInstall(ports, observer, { store, isDry: options.dryRun === true });
    if (!options.dryRun) return carryOut(session, proposal);
    const { manifests, notes } = proposal;
    if (options.json) return reportOf({ manifests, notes });
    process.stderr.write(notes.map((note) => `${printable(note)}\n`).join(''));
    process.stdout.write(manifestsAsYaml(manifests));
    return reportOf({});
  });
}

export function uninstall(session: Session): Promise<Report> {
  const { ports, options } = session;
  return observing(ports, async (observer) => {
    const proposal = await proposeUninstall(ports, observer, { skipsHookCheck: options.skipHookCheck === true });
    return options.dryRun
      ? reportOf({ notes: proposal.changes.map(({ text }) => `would ${text}`) })
      : carryOut(session, proposal);
  });
}

async function endpointOf({ options, entry }: Session): Promise<Endpoint> {
  const { cluster } = await loadKubeconfig(options);
  const { server } = cluster;
  if (!server.startsWith('https://'))
    throw new BadInput(`The functions need an https address, and the kubeconfig gives ${server}.`);
  if (entry?.account) await (await import('../../shared/aws/caller.js')).confirmAccount(entry.account, entry.region);
  return {
    region: entry?.region,
    keyArn: entry?.secretKeyArn,
    server,
    ca: await readPem(cluster['certificate-authority-data'], cluster['certificate-authority']),
  };
}

async function carryOut({ options, command, ports }: Session, { changes, notes }: Proposal): Promise<Report> {
  if (changes.length === 0) return reportOf({ changes: [], notes: ['Nothing to change.', ...notes] });
  const lines = [`On ${ports.kube.server}, ${command} will:`, ...changes.map(({ text }) => `  ${text}`), ...notes];
  (options.json ? process.stderr : process.stdout).write(lines.map((line) => `${printable(line)}\n`).join(''));
  if (!options.yes) await confirm();
  for (const change of changes) await decidingAgain(ports.kube.signal, () => change.make());
  return reportOf({ changes: changes.map(({ text }) => text), notes: options.json ? notes : ['Done.'] });
}

/** An answer may be piped in, but a pipe that says nothing must not hold a script for ever. */
async function confirm(): Promise<void> {
  const { isTTY } = process.stdin;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const closed = new Promise<undefined>((resolve) => terminal.once('close', () => resolve(undefined)));
  const asked = terminal.question('Go ahead? [y/N] ', isTTY ? {} : { signal: AbortSignal.timeout(PIPED_ANSWER_MS) });
  const answer = await Promise.race([asked.catch(() => undefined), closed]);
  terminal.close();
  if (!isTTY) process.stderr.write('\n');
  if (answer === undefined && !isTTY) throw new BadInput('There is nobody to ask, so nothing was changed. Give --yes.');
  if (!/^y(es)?$/i.test(answer?.trim() ?? '')) throw new Failure('Nothing was changed.');
}
