import { isTransient } from '../../shared/errors.js';
import type { RequestPayload } from '../../shared/events/request.js';
import { needsAttention } from '../../shared/model/blocker.js';
import { type Report, reportOf } from '../../shared/model/report.js';
import { plainResult } from '../../shared/model/result.js';
import type { RollStatus } from '../../shared/model/roll.js';
import { endIn, targetOfRoll } from '../../shared/roll/history.js';
import { tally } from '../../shared/roll/pure/progress.js';
import { sentence } from '../../shared/text/blockers.js';
import { SECOND } from '../../shared/time.js';
import { backoff, sleep } from '../../shared/wait.js';
import { STEP_WORDS } from '../output/pool.js';
import type { Session } from '../session.js';
import { payloadOf } from './local.js';
import { askFunction, tellerFor } from './remote.js';

/** Hands the roll to the functions, and follows it. Nothing depends on this process from then on. */
export async function remoteRoll(session: Session): Promise<Report> {
  const { limits, display, options } = session;
  const answer = await askFunction(session, payloadOf(session));
  if (!answer.roll || options.dryRun) return answer;

  const ask = (payload: RequestPayload): Promise<Report | undefined> =>
    askFunction(session, payload).catch((error: unknown) => (isTransient(error) ? undefined : Promise.reject(error)));
  const tell = tellerFor(display);
  const { id } = answer.roll;
  const target = targetOfRoll(id);
  tell(target, 'the functions carry it on, so this command can be closed, and run again later');
  let roll: RollStatus = answer.roll;
  for (let quietPolls = 0; Date.now() < limits.until; quietPolls++) {
    await sleep(Math.min(backoff(quietPolls, SECOND, 10 * SECOND), limits.until - Date.now()));
    // While the cluster is away there is no status, and the roll waits too.
    const { status } = (await ask({ action: 'status' })) ?? {};
    if (!status) continue;
    const latest = status.rolls?.find((each) => each.id === id);
    if (!latest) {
      const { history } = (await ask({ action: 'history', target })) ?? {};
      if (history) return reportOf({ results: [endIn(history, id)] });
      continue;
    }
    if (latest.updatedAt !== roll.updatedAt) quietPolls = 0;
    roll = latest;
    display.showRoll?.(roll);
    tell(target, tally(roll));
    const out = roll.left.filter(({ step }) => step !== 'waiting');
    for (const { name, step } of out) tell(name, `node/${name}: ${STEP_WORDS[step]}`);
    const ofDrains = status.subjects
      .filter((subject) => out.some(({ name }) => name === subject.target))
      .flatMap(({ blockers }) => blockers);
    for (const blocker of [...roll.blockers, ...ofDrains.filter(needsAttention)])
      tell(target, `waiting: ${sentence(blocker)}`);
    if (out.length > 0 && out.every(({ step }) => step === 'stopped'))
      return reportOf({
        results: out.map(({ name, outcome = 'failed', message }) => plainResult(name, outcome, message)),
        notes: [`${tally(roll)}.`],
      });
  }
  return reportOf({ results: [{ ...plainResult(target, 'blocked', tally(roll)), blockers: roll.blockers }] });
}
