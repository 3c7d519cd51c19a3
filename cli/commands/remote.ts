import { invokeIntake } from '../../shared/aws/invoke.js';
import { BadInput } from '../../shared/errors.js';
import { parseRequest, type RequestPayload } from '../../shared/events/request.js';
import { EXIT, type Report, reportOf } from '../../shared/model/report.js';
import type { Result } from '../../shared/model/result.js';
import type { SubjectStatus } from '../../shared/model/status.js';
import { sentence } from '../../shared/text/blockers.js';
import { headline, overrideSentence } from '../../shared/text/results.js';
import { outageSentence } from '../../shared/text/surge.js';
import { SECOND } from '../../shared/time.js';
import { backoff, sleep } from '../../shared/wait.js';
import type { Session } from '../session.js';
import { payloadOf } from './local.js';

export async function askFunction(
  { ports: { config, signal }, entry }: Session,
  payload: RequestPayload,
): Promise<Report> {
  const { clusterName } = config;
  if (clusterName) return invokeIntake({ ...entry, clusterName }, payload, signal);
  throw new BadInput('--remote needs the name of the cluster. Give --cluster, or clusterName in --config.');
}

/** Says each thing once, though every poll finds it again. */
export function tellerFor(display: Session['display']): (subject: string, text: string) => void {
  const told = new Set<string>();
  return (subject, text) => {
    if (told.size < told.add(text).size) display.report({ kind: 'note', subject, text, at: Date.now() });
  };
}

/** Sends the command to the deployed function, and follows the work until it is done or the timeout comes. */
export async function remote(session: Session): Promise<Report> {
  const { limits, display } = session;
  const payload = payloadOf(session);
  parseRequest(payload);
  const report = await askFunction(session, payload);
  let results = report.results ?? [];
  if (!results.some(isUnderWay)) return report;

  const tell = tellerFor(display);
  const { outages, overriddenBudgets } = report;
  for (const budget of overriddenBudgets ?? []) tell(budget, overrideSentence(budget));
  for (const outage of outages ?? []) tell(outage.workload, `outage: ${outageSentence(outage)}`);
  for (const result of results) tell(result.target, headline(result));
  for (let poll = 0; results.some(isUnderWay) && Date.now() < limits.until; poll++) {
    await sleep(Math.min(backoff(poll, SECOND, 10 * SECOND), limits.until - Date.now()));
    results = await Promise.all(results.map((result) => (isUnderWay(result) ? follow(session, result) : result)));
    for (const { target, blockers } of results)
      for (const blocker of blockers) tell(target, `waiting: ${sentence(blocker)}`);
  }
  return reportOf({
    outages,
    overriddenBudgets,
    results: results.map((result) => (isUnderWay(result) ? { ...result, outcome: 'blocked' } : result)),
  });
}

function isUnderWay({ outcome }: Result): boolean {
  return outcome === 'started';
}

async function follow(session: Session, result: Result): Promise<Result> {
  const target = result.instanceId ?? result.target;
  const { exitCode, error, status } = await askFunction(session, { action: 'status', target });
  const [subject] = status?.subjects ?? [];
  const ended = { ...result, message: undefined, blockers: [] };
  // The function knew this target a moment ago, so if it calls it unknown now, the target has gone.
  if (exitCode === EXIT.badInput) return { ...ended, outcome: result.cause === 'stuck-machine' ? 'finished' : 'gone' };
  if (!subject) return { ...ended, outcome: 'failed', message: error };
  const outcome = outcomeOf(result, subject);
  return outcome === 'started'
    ? { ...result, blockers: subject.blockers }
    : { ...ended, outcome, notes: subject.notes };
}

function outcomeOf({ cause }: Result, { causes, machine, blockers }: SubjectStatus): Result['outcome'] {
  if (cause === 'stuck-machine') return machine ? 'started' : 'finished';
  if (cause === 'review') return blockers.length > 0 ? 'started' : 'restored';
  const state = causes.find(({ kind }) => kind === cause)?.state;
  if (cause === 'fence' && state !== 'open')
    return state === 'drained' ? 'freed' : state === 'closed' ? 'refused' : 'restored';
  return state === 'open' ? 'started' : state === 'drained' ? 'drained' : 'undone';
}
