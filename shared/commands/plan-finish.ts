import { holdingBudgets } from '../decide/facts/budgets.js';
import { about, instanceOf, nameOf } from '../decide/facts/subject.js';
import { whyPaused, whyReadOnly } from '../decide/index.js';
import type { Request } from '../events/request.js';
import type { Blocker, Explained } from '../model/blocker.js';
import type { Plan } from '../model/plan.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { loadForOutages } from '../preview/forecast.js';
import { planDrain } from '../preview/pure/plan.js';
import { unrestrained } from '../preview/pure/preview.js';
import { planRungs } from '../preview/pure/rungs.js';
import { isoTime } from '../printable.js';
import { outOfReach } from '../targets/pairing.js';
import { whyNotFinish } from '../targets/refusals.js';
import { explainAll } from '../text/blockers.js';
import { explainOutage } from '../text/surge.js';
import { loadFinishTarget, requestedRecord } from './finish.js';
import { snapshotWithContents } from './targets.js';

/** What `finish --dry-run` shows. Like `plan`, it needs no AWS. */
export async function planFinish(ports: Ports, observer: Observer, request: Request): Promise<Plan[]> {
  const subject = await loadFinishTarget(observer, request);
  const { node, machine } = subject;
  if (node) await loadForOutages(observer, [node], { surge: ports.config.surge });
  const actual = await snapshotWithContents(ports, observer, subject);
  const target = machine?.name ?? nameOf(subject);
  const explained = (blockers: readonly Blocker[]): Explained[] => explainAll(blockers, actual, target);
  const empty = {
    target,
    instanceId: instanceOf(subject),
    tiers: [],
    staying: [],
    losses: [],
    outages: [],
    blockers: [],
    notes: [],
    misfits: [],
  };

  const unreachable = outOfReach(node, machine);
  const refusal = machine ? whyNotFinish(machine, unrestrained(actual)) : unreachable && about(actual, unreachable);
  if (refusal || !machine) return [{ ...empty, refusal: explained(refusal ? [refusal] : [])[0] }];

  const requested = { ...machine, record: requestedRecord(machine, request, actual.now) };
  const snapshot = { ...unrestrained(actual), machine: requested };
  const drain = planDrain(snapshot);
  const held = whyReadOnly(actual) ?? whyPaused(actual);
  const drafts = planRungs(requested, snapshot, drain);
  await observer.studies.load(
    holdingBudgets(
      drafts.flatMap(({ blockers }) => blockers),
      observer.budgets.items,
    ),
  );
  const rungs = drafts.map(({ at, blockers, ...rung }) => ({
    ...rung,
    at: at === undefined || held ? undefined : isoTime(at),
    blockers: explained(blockers),
  }));
  const { tiers, staying, losses, notes } = drain;
  return [
    {
      ...empty,
      tiers,
      staying,
      losses,
      outages: drain.outages.map(explainOutage),
      blockers: explained(held ? [held] : []),
      notes: explained(notes),
      rungs,
    },
  ];
}
