import { needsAttention } from '../model/blocker.js';
import { isFinding } from '../model/finding.js';
import type { ClusterReport, Report } from '../model/report.js';
import type { Status } from '../model/status.js';
import { counted } from '../printable.js';
import { accountHeading, isCostly } from './accounts.js';

type Verdict = Pick<ClusterReport, 'state' | 'summary'>;

/** The worst comes first. */
export const CLUSTER_STATES: readonly ClusterReport['state'][] = ['error', 'trouble', 'warning', 'busy', 'ok'];

/** The first state that has something to say. */
function worstOf(said: Partial<Record<ClusterReport['state'], readonly string[]>>): Verdict {
  const state = CLUSTER_STATES.find((each) => said[each]?.length) ?? 'ok';
  const [first = '', ...others] = said[state] ?? [];
  return { state, summary: others.length > 0 ? `${first} (and ${others.length} more)` : first };
}

/** One cluster's answer to `status`, `check`, `doctor` or `history`, in one line. */
export function verdictOn({ error, status, checks, history, findings = [], problems = [] }: Report): Verdict {
  if (error) return { state: 'error', summary: error };
  if (status) return ofStatus(status);
  if (checks) {
    const that = (wanted: string): string[] =>
      checks.filter((check) => check.status === wanted).map(({ name, detail }) => `${name}: ${detail}`);
    return worstOf({
      trouble: that('failed'),
      warning: that('warning'),
      ok: [`${counted(that('ok').length, 'check')} passed`],
    });
  }
  if (history) {
    const bad = history.filter(({ outcome, costs }) => outcome === 'failed' || costs.some(isCostly));
    const ok = [
      history.length > 0 ? `${history.length} in the history, none failed or costly` : 'the history is empty',
    ];
    return worstOf({ trouble: bad.map(accountHeading), ok });
  }
  const that = (blocks: boolean): string[] =>
    findings
      .filter((finding) => (isFinding(finding) && finding.severity === 'blocks') === blocks)
      .map(({ object, reason }) => `${object} ${reason}`);
  return worstOf({ trouble: [...problems, ...that(true)], warning: that(false), ok: ['every node could be drained'] });
}

function ofStatus({ cluster, subjects, rolls = [], calendar }: Status): Verdict {
  const blockers = [...subjects, ...rolls].flatMap((each) => each.blockers);
  const words = ({ object, reason }: { object: string; reason: string }): string => `${object} ${reason}`;
  const freeze = calendar?.isOpen === false ? `, and the calendar is closed until ${calendar.opensAt}` : '';
  return worstOf({
    trouble: [
      ...subjects.flatMap(({ machine }) =>
        machine?.isStuck ? `machine/${machine.name} is stuck: ${machine.why}` : [],
      ),
      ...rolls.flatMap(({ id, left }) =>
        left.flatMap(({ name, step }) => (step === 'stopped' ? `${id} has stopped at ${name}` : [])),
      ),
      ...blockers.filter(needsAttention).map(words),
    ],
    warning: [
      ...(cluster.pausedSince ? [`paused since ${cluster.pausedSince}`] : []),
      ...(cluster.mcoProblem ? [cluster.mcoProblem] : []),
      ...subjects.flatMap(({ notes }) => notes.filter(needsAttention).map(words)),
    ],
    busy: [
      ...rolls.map(({ id, done, left }) => `${id}: ${done} of ${counted(done + left.length, 'node')} done`),
      ...subjects.map(({ target, causes }) =>
        [target, ...causes.map(({ kind, state }) => `${kind} ${state}`)].join(': '),
      ),
    ],
    ok: [`no work under way${freeze}`],
  });
}
