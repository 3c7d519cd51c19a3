import { dispatchHere } from '../../shared/commands/here.js';
import { respond } from '../../shared/commands/respond.js';
import { sweepHere } from '../../shared/commands/sweep.js';
import { MOMENT_FORMAT, parseMoment } from '../../shared/config/duration.js';
import { BadInput } from '../../shared/errors.js';
import { parseEvents } from '../../shared/events/parse.js';
import { parseRequest, type RequestPayload } from '../../shared/events/request.js';
import { parseJson } from '../../shared/input/document.js';
import { readText, sourceName } from '../../shared/input/file.js';
import { type Dispatch, Intake } from '../../shared/intake/intake.js';
import { loadKubeconfig } from '../../shared/kubernetes/kubeconfig/load.js';
import { type Report, reportOf } from '../../shared/model/report.js';
import { type Observer, observing } from '../../shared/observe/observer.js';
import { quoted } from '../../shared/printable.js';
import { hostHere } from '../../shared/roll/host.js';
import { howToPutBack } from '../../shared/text/results.js';
import { undoLine } from '../command-lines.js';
import type { Call } from '../program.js';
import { durationOption, type Session } from '../session.js';

export function payloadOf({ command, args, options }: Call): RequestPayload {
  const { kubeconfig, context, config, cluster, json, timeout, remote, exec, waitForReboot, ...flags } = options;
  const { deadline, since, delay, waitForJobs, from, until, reason, cancel } = flags;
  for (const [flag, text] of Object.entries({ deadline, since, delay, 'wait-for-jobs': waitForJobs }))
    durationOption(`--${flag}`, text);
  for (const [flag, text] of Object.entries({ from, until }))
    if (text !== undefined && !parseMoment(text))
      throw new BadInput(`--${flag} must be ${MOMENT_FORMAT} (it is ${quoted(text)}).`);
  return {
    action: command as RequestPayload['action'],
    targets: [...args],
    ...flags,
    // A function of an earlier release would refuse the key, so it is sent only with what is as new.
    by: remote && !cancel && (reason || command === 'roll') ? process.env.USER : undefined,
  };
}

function here({ ports, limits, command }: Session, observer: Observer): Dispatch {
  return dispatchHere(ports, observer, limits, { isSweep: command === 'sweep' });
}

export async function request(session: Session): Promise<Report> {
  const parsed = parseRequest(payloadOf(session));
  return observing(session.ports, async (observer) => {
    const report = await respond(
      session.ports,
      observer,
      parsed,
      here(session, observer),
      hostHere(session.ports, session.limits),
    );
    const drained = report.results?.filter(({ outcome }) => outcome === 'drained').map(({ target }) => target) ?? [];
    if (parsed.action !== 'drain' || drained.length === 0) return report;
    const isInstalled = observer.snapshot().state?.isInstalled === true;
    return { ...report, notes: howToPutBack(undoLine(drained, session.options), isInstalled) };
  });
}

export async function handle(session: Session): Promise<Report> {
  const { ports, args, options } = session;
  const [path = '-'] = args;
  const triggers = parseEvents(parseJson(await readText(path), sourceName(path)), sourceName(path));
  // Load the kubeconfig first, so that a bad one counts as bad input and not as a failure of each event.
  await loadKubeconfig(options);
  return observing(ports, async (observer) =>
    reportOf({ results: await new Intake(ports, observer).handle(triggers, here(session, observer)) }),
  );
}

export function sweep(session: Session): Promise<Report> {
  const { ports, limits } = session;
  return observing(ports, (observer) => sweepHere(ports, observer, limits.until, here(session, observer)));
}
