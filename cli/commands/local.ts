import { parseEvents } from '../../shared/events/parse.js';
import { parseRequest, type RequestPayload } from '../../shared/events/request.js';
import { parseJson } from '../../shared/input/document.js';
import { readText, sourceName } from '../../shared/input/file.js';
import { loadKubeconfig } from '../../shared/kubernetes/kubeconfig.js';
import { Intake } from '../../shared/run/intake.js';
import { type Observer, observing } from '../../shared/run/observer.js';
import { type Report, reportOf } from '../../shared/run/report.js';
import { type Dispatch, handleSignals, respond, sweepHere } from '../../shared/run/respond.js';
import { runJobs } from '../../shared/run/run-jobs.js';
import { durationOption, type Session } from '../session.js';

export function payloadOf({ command, args, options: { force, takeOver, deadline } }: Session): RequestPayload {
  durationOption('--deadline', deadline);
  return { action: command as RequestPayload['action'], targets: [...args], force, takeOver, deadline };
}

function here({ ports, limits }: Session, observer: Observer): Dispatch {
  return (jobs) => runJobs(ports, observer, jobs, limits);
}

export async function request(session: Session): Promise<Report> {
  const parsed = parseRequest(payloadOf(session));
  return observing(session.ports, (observer) => respond(session.ports, observer, parsed, here(session, observer)));
}

export async function handle(session: Session): Promise<Report> {
  const { ports, args, options } = session;
  const [path = '-'] = args;
  const signals = parseEvents(parseJson(await readText(path), sourceName(path)), sourceName(path));
  // A bad kubeconfig is bad input, not a failure of one event.
  await loadKubeconfig(options);
  return observing(ports, async (observer) =>
    reportOf({ results: await handleSignals(new Intake(ports, observer), signals, here(session, observer)) }),
  );
}

export function sweep(session: Session): Promise<Report> {
  const { ports, limits } = session;
  return observing(ports, (observer) => sweepHere(ports, observer, limits.until, here(session, observer)));
}
