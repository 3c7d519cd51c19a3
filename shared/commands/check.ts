import { isReportOnly } from '../decide/facts/pause.js';
import { isStaleTwin } from '../decide/facts/twins.js';
import { BadInput } from '../errors.js';
import { unless } from '../kubernetes/answer.js';
import { type Report, reportOf } from '../model/report.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { type ConnectionFlags, explainRisks } from '../preview/pure/findings.js';
import { estimatorFor } from '../preview/pure/fit.js';
import { groupRisks, risksOf } from '../preview/pure/risks.js';
import { survey } from '../preview/survey.js';
import { counted } from '../printable.js';
import { type Choice, checkChoice, choose, isChosen } from '../targets/choice.js';
import { allInOrder } from '../wait.js';
import { causeFor } from './targets.js';

export interface CheckRequest extends Choice {
  readonly surge?: boolean;
  readonly reach: ConnectionFlags;
}

/** Judges each node as if it alone were drained now. Without a choice, it takes every worker. */
export async function check(ports: Ports, observer: Observer, request: CheckRequest): Promise<Report> {
  checkChoice('check', request, { isNeeded: false });
  const [{ snapshotOf, room }] = await allInOrder([
    survey(ports, observer),
    request.targets.length > 0 && observer.machines.load().catch(unless(403)),
  ]);
  const all = observer.nodes.items;
  const workers = all.filter((node) => !node.isControlPlane && !isStaleTwin(node, all));
  const chosen = isChosen(request) ? choose(request, observer.subjects()).flatMap(({ node }) => node ?? []) : undefined;
  // A cluster with no workers has its control-plane nodes checked, so that it does not look as if it could be drained.
  const nodes = chosen ?? (workers.length > 0 ? workers : all);
  const [first] = nodes;
  if (!first) throw new BadInput('There is no node to check.');

  const snapshot = snapshotOf(first);
  const cause = causeFor(request, snapshot);
  const estimate = estimatorFor(room);
  const risks = nodes.flatMap((node) => risksOf(node, snapshotOf(node), cause, estimate));
  const findings = groupRisks(risks).flatMap((group) => explainRisks(group, snapshot, request.reach));
  const blocked = new Set(findings.filter(({ severity }) => severity === 'blocks').flatMap((finding) => finding.nodes));
  const leftOut = chosen ? 0 : all.filter((node) => node.isControlPlane && !nodes.includes(node)).length;
  const notes = [
    `${nodes.length - blocked.size} of ${counted(nodes.length, 'node')} could be drained now.`,
    leftOut > 0 &&
      `That leaves out ${counted(leftOut, 'control-plane node')}, which drainward does not drain on request.`,
    isReportOnly(snapshot.profile) && 'The mode is report, so drainward itself would drain none.',
  ];
  return reportOf({ findings, notes: notes.filter((note) => note !== false) });
}
