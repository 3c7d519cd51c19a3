import { holdingBudgets } from '../decide/facts/budgets.js';
import { podObject } from '../decide/facts/pods.js';
import { instanceOf, nameOf } from '../decide/facts/subject.js';
import { whyPaused, whyReadOnly } from '../decide/index.js';
import type { Request } from '../events/request.js';
import { readClaims } from '../kubernetes/claims.js';
import type { Explained } from '../model/blocker.js';
import type { Snapshot } from '../model/decision.js';
import type { Plan } from '../model/plan.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { needsNode, readClusterToFit } from '../preview/cluster-to-fit.js';
import { loadForOutages } from '../preview/forecast.js';
import { explainStall, stallKind } from '../preview/pure/findings.js';
import { estimatorFor, type Stall } from '../preview/pure/fit/index.js';
import { doubtsAbout } from '../preview/pure/fit-words.js';
import { type Foreseen, foresee } from '../preview/pure/foresight.js';
import { unrestrained } from '../preview/pure/preview.js';
import { Unread } from '../preview/unread.js';
import { isoTime } from '../printable.js';
import { whyNotDrain } from '../targets/refusals.js';
import { explainAll } from '../text/blockers.js';
import { sectionFor } from '../text/manual.js';
import { spelledOut } from '../text/remedy.js';
import { explainOutage } from '../text/surge.js';
import { causeFor, loadTargets } from './targets.js';

export async function plan(ports: Ports, observer: Observer, request: Request): Promise<Plan[]> {
  const subjects = await loadTargets(observer, request);
  const nodes = subjects.flatMap(({ node }) => node ?? []);
  observer.expect(nodes.map(({ name }) => name));
  const cause = causeFor(request, observer.snapshot());
  const unread = new Unread();
  await loadForOutages(observer, nodes, cause, unread);
  const pods = nodes.flatMap(({ name }) => observer.contents(name).pods);
  const claims = pods.flatMap((pod) => pod.claims);
  const volumesByClaim = new Map(await readClaims(ports.kube, claims));
  const cluster = await readClusterToFit(ports.kube, observer.nodes.items, pods.filter(needsNode), unread);

  const drafts = subjects.map((subject) => {
    const { node } = subject;
    const actual = observer.snapshot({
      // The deadline counts from this moment, so the rest of the plan does too, however long the reading took.
      now: cause.since,
      node,
      incoming: [cause],
      alsoLeaving: nodes.map(({ name }) => name),
      contents: node && observer.contents(node.name, { volumesByClaim }),
    });
    const refusal = node && whyNotDrain(cause, node, nodes, actual);
    const held = node && !refusal ? (whyReadOnly(actual) ?? whyPaused(actual)) : undefined;
    // Plan as if nothing were paused or in report mode, because people want a plan most just before they change that.
    const planned = refusal ? { ...actual, contents: undefined, incoming: [] } : unrestrained(actual);
    return { subject, actual, refusal, held, planned };
  });
  const drains = foresee(
    drafts.map(({ planned }) => planned),
    estimatorFor(cluster),
  );

  await observer.studies.load(
    holdingBudgets(
      drains.flatMap(({ blockers }) => blockers),
      observer.budgets.items,
    ),
  );

  return drafts.map(({ subject, actual, refusal, held }, index) => {
    const drain = drains[index] as Foreseen;
    const { tiers, staying, losses, outages, blockers, notes, misfits, stalls, leaving } = drain;
    const target = nameOf(subject);
    const explained = explainAll(held ? [held, ...blockers] : blockers, actual, target);
    return {
      target,
      instanceId: instanceOf(subject),
      refusal: refusal && explainAll([refusal], actual, target)[0],
      tiers,
      staying,
      losses,
      outages: outages.map(explainOutage),
      blockers: withStalls(explained, stalls, actual),
      notes: explainAll(notes, actual, target),
      misfits: misfits.map(({ pod, why, where }) => ({ pod: pod.key, why, where })),
      doubts: [...doubtsAbout(leaving, drain), ...unread.sentences],
    };
  });
}

/** A pod that seems only to wait its turn, or not to wait at all, may be waiting for a replacement that never starts. */
function withStalls(blockers: readonly Explained[], stalls: readonly Stall[], { now, config }: Snapshot): Explained[] {
  const foreseen = stalls
    .filter(({ budget }) => !budget || budget.allowed > 0)
    .map((stall): Explained => {
      const [kind, object] = [stallKind(stall), podObject(stall.pod)];
      const [reason, ...remedy] = explainStall(stall);
      return {
        ...blockers.find((each) => each.object === object && each.kind === kind),
        kind,
        object,
        reason: stall.budget ? `is held by PodDisruptionBudget ${stall.budget.key}, which ${reason}` : reason,
        ...spelledOut(remedy, config.reach),
        docs: sectionFor(kind),
        since: isoTime(now),
      };
    });
  const isForeseen = ({ kind, object }: Explained): boolean =>
    foreseen.some((each) => each.kind === kind && each.object === object);
  return [...blockers.filter((blocker) => !isForeseen(blocker)), ...foreseen];
}
