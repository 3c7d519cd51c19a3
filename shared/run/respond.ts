import { messageOf } from '../errors.js';
import type { Request } from '../events/request.js';
import type { Signal } from '../events/types.js';
import type { Job } from '../model/job.js';
import { plainResult, type Result } from '../model/result.js';
import { keepGuards } from './guards/index.js';
import { type Admission, Intake, isJob } from './intake.js';
import type { Observer } from './observer.js';
import { plan } from './plan.js';
import type { Ports } from './ports.js';
import { type Report, reportOf } from './report.js';
import { accept } from './requests/index.js';
import { status } from './status.js';
import { survey } from './survey.js';

/** Sees jobs through: in this process for the CLI, and as executions for the functions. */
export type Dispatch = (jobs: readonly Job[]) => Promise<Result[]>;

export async function respond(ports: Ports, observer: Observer, request: Request, dispatch: Dispatch): Promise<Report> {
  switch (request.action) {
    case 'plan':
      return reportOf({ plans: await plan(ports, observer, request) });
    case 'status':
      return reportOf({ status: await status(ports, observer, request) });
    case 'doctor':
      return reportOf({ checks: await (await import('../setup/doctor.js')).doctor(ports, observer) });
    default: {
      const { results, jobs } = await accept(ports, observer, request);
      return reportOf({ results: [...results, ...(await dispatch(jobs))] });
    }
  }
}

/** A signal that cannot be checked stops no other. */
export async function handleSignals(intake: Intake, signals: readonly Signal[], dispatch: Dispatch): Promise<Result[]> {
  const admit = (signal: Signal): Promise<Admission> =>
    intake.admit(signal).catch((error: unknown) => {
      const { instanceId = 'event' } = signal.kind === 'hint' ? signal.hint : signal.kind === 'ignored' ? {} : signal;
      return plainResult(instanceId, 'failed', messageOf(error));
    });
  const admissions = await Promise.all(signals.map(admit));
  return [...admissions.flatMap((each) => (isJob(each) ? [] : [each])), ...(await dispatch(admissions.filter(isJob)))];
}

/** One pass in this process. The guards go up before any drain, since the autoscaler does not wait. */
export async function sweepHere(ports: Ports, observer: Observer, until: number, dispatch: Dispatch): Promise<Report> {
  await observer.load({ withMachines: true });
  const [{ hints, findings, ...surveyed }, guards] = await Promise.all([
    survey(ports, observer),
    keepGuards(ports, observer, { until }),
  ]);
  for (const text of guards.changes) ports.report({ kind: 'guarded', subject: 'cluster', text, at: ports.kube.now() });
  const signals = hints.map((hint): Signal => ({ kind: 'hint', hint }));
  return reportOf({
    results: await handleSignals(new Intake(ports, observer), signals, dispatch),
    changes: guards.changes,
    findings,
    notes: [...surveyed.notes, ...guards.notes],
    problems: [...surveyed.problems, ...guards.problems],
  });
}
