import { formatDuration } from '../config/duration.js';
import { badConditions } from '../decide/facts/health.js';
import { isReportOnly } from '../decide/facts/pause.js';
import { isStaleTwin } from '../decide/facts/twins.js';
import { BadInput } from '../errors.js';
import { unless } from '../kubernetes/answer.js';
import type { Node } from '../model/cluster.js';
import { type Report, reportOf } from '../model/report.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { type Background, explainRisks } from '../preview/pure/findings.js';
import { estimatorFor } from '../preview/pure/fit/index.js';
import { doubtsAbout } from '../preview/pure/fit-words.js';
import { groupRisks, type NodeSnapshot, risksOf } from '../preview/pure/risks.js';
import { survey } from '../preview/survey.js';
import { counted } from '../printable.js';
import { type Choice, checkChoice, choose, isChosen } from '../targets/choice.js';
import { conditionWords } from '../text/repair.js';
import { SECOND } from '../time.js';
import { allInOrder, within } from '../wait.js';
import { causeFor } from './targets.js';

const EC2_ANSWERS_WITHIN = 5 * SECOND;

export interface CheckRequest extends Choice {
  readonly force?: boolean;
  readonly surge?: boolean;
  readonly waitForJobs?: number;
  readonly together?: boolean;
  /** Each node would first get a new one like itself. */
  readonly isReplaced?: boolean;
}

/** Judges each node as if it alone were drained now, or else all at once. Without a choice, it takes every worker. */
export async function check(ports: Ports, observer: Observer, request: CheckRequest): Promise<Report> {
  const { together = false } = request;
  checkChoice(together ? 'check --together' : 'check', request, { isNeeded: together });
  const [{ snapshotOf, studyOf, cluster, jobs, doubts }] = await allInOrder([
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
  const estimate = estimatorFor(cluster, request);
  const withReplacement = (node: Node): NodeSnapshot => {
    const own = snapshotOf(node);
    const fresh = { ...node, uid: '', name: '', instanceId: undefined, isReady: true, isCordoned: false };
    return request.isReplaced ? { ...own, nodes: [fresh, ...own.nodes] } : own;
  };
  // Only what is needed is kept of each drain, because there may be thousands.
  const verdicts = (together ? [nodes] : nodes.map((node) => [node])).map((group) => {
    const { risks, drains } = risksOf(group.map(withReplacement), cause, estimate, jobs);
    return {
      risks,
      doubtful: drains.flatMap(({ leaving }) => leaving.filter(({ placement }) => placement?.unknown)),
      misfits: drains.flatMap(({ misfits }) => misfits),
      awaitingNodes: drains.flatMap(({ awaitingNodes }) => awaitingNodes),
    };
  });
  const risks = verdicts.flatMap((verdict) => verdict.risks);
  const silent = new Set(risks.flatMap(({ trouble, node }) => (trouble.kind === 'silent-node' ? node : [])));
  const downInstances = await findDown(
    ports,
    nodes.filter(({ name }) => silent.has(name)),
  );
  const findings = groupRisks(risks).flatMap((group) => explainRisks(group, snapshot, { studyOf, downInstances }));
  const blocked = new Set(findings.filter(({ severity }) => severity === 'blocks').flatMap((finding) => finding.nodes));
  const leftOut = chosen ? 0 : all.filter((node) => node.isControlPlane && !nodes.includes(node)).length;
  const notes = [
    together
      ? `${counted(nodes.length, 'node')} could ${blocked.size > 0 ? 'not ' : ''}be drained together now.`
      : `${nodes.length - blocked.size} of ${counted(nodes.length, 'node')} could be drained now.`,
    leftOut > 0 &&
      `That leaves out ${counted(leftOut, 'control-plane node')}, which drainward does not drain on request.`,
    isReportOnly(snapshot.profile) && 'The mode is report, so drainward itself would drain none.',
    ...doubtsAbout(
      verdicts.flatMap(({ doubtful }) => doubtful),
      {
        misfits: verdicts.flatMap(({ misfits }) => misfits),
        awaitingNodes: verdicts.flatMap(({ awaitingNodes }) => awaitingNodes),
      },
    ),
    ...doubts,
    cause.waitForJobs !== undefined &&
      `The pods of Jobs get ${formatDuration(cause.waitForJobs)} to finish. One that takes longer is evicted, and costs its Job a try.`,
    ...nodes.flatMap((node) =>
      badConditions(node, snapshot.config.repair).map((each) => `node/${node.name} has ${conditionWords(each)}.`),
    ),
  ];
  return reportOf({ findings, notes: notes.filter((note) => note !== false) });
}

/** `check` needs no AWS. But where EC2 can be asked, nobody is told to repair a node whose instance is down. */
async function findDown({ aws, signal }: Ports, silent: readonly Node[]): Promise<Background['downInstances']> {
  const ids = silent.flatMap(({ instanceId }) => instanceId ?? []);
  if (ids.length === 0) return new Map();
  const asking = aws.ec2().then((ec2) => ec2.byIds(ids, signal));
  const instances = await within(EC2_ANSWERS_WITHIN, asking).catch(() => undefined);
  return new Map(
    silent.flatMap(({ name, instanceId = '' }) => {
      const state = instances?.get(instanceId)?.state;
      return state === 'stopped' || state === 'terminated' ? [[name, state]] : [];
    }),
  );
}
