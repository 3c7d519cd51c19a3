import { isReportOnly } from '../decide/facts/pause.js';
import type { Subject } from '../decide/facts/subject.js';
import { isGuarded } from '../decide/index.js';
import { isTransient, messageOf } from '../errors.js';
import { unless } from '../kubernetes/answer.js';
import type { Kube } from '../kubernetes/client.js';
import { pathOf } from '../kubernetes/paths.js';
import type { WireObject } from '../kubernetes/wire.js';
import type { Node } from '../model/cluster.js';
import { KEYS, MCO } from '../names.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { readMcoDaemon } from '../openshift/mco-daemon.js';
import { decideMco, isDeletingWorker, isIgnored } from './pure/mco.js';
import { emptyReport, type GuardOptions, type GuardReport, mayGuard } from './report.js';

/** Updates the labels that hide the Nodes of deleting Machines from the MCO, and the note on its ClusterOperator. */
export async function keepMcoGuard(
  { kube, config }: Ports,
  observer: Observer,
  options: GuardOptions = {},
): Promise<GuardReport> {
  const snapshot = observer.snapshot();
  const report = emptyReport();
  // A node that must not be hidden is passed on without its Machine, so that `decideMco` leaves it in the MCO's count.
  const isWanted = ({ node, machine }: Subject): boolean =>
    !options.isRemoving && (isGuarded('stuck-machine', { config, node }) || machine?.record?.requestedAt !== undefined);
  const subjects = observer.subjects().map((subject) => (isWanted(subject) ? subject : { node: subject.node }));
  const isConcerned = subjects.some(
    (subject) => isDeletingWorker(subject) || (subject.node && isIgnored(subject.node)),
  );
  if (!isConcerned && snapshot.profile.flavour !== 'openshift') return report;

  const daemon = isConcerned ? await readMcoDaemon(kube) : undefined;
  const daemons = isConcerned ? daemon?.pods : [];
  const { toIgnore, toRestore, ignored } = decideMco(
    daemons ? subjects : subjects.map(({ node }) => ({ node })),
    daemons ?? [],
    snapshot.now,
    config,
  );
  if (ignored.length > 0 && daemon?.hasAffinity === false && !isReportOnly(snapshot.profile)) {
    report.problems.push(
      `The MCO affinity is missing, so the MCO still counts ${ignored.toSorted().join(', ')}. Run drainward install.`,
    );
  }
  const write = async (what: string, done: string, patch: () => Promise<unknown>): Promise<void> => {
    if (!mayGuard(snapshot, options)) return void report.notes.push(`would ${what}`);
    await patch().then(
      () => report.changes.push(done),
      (error: unknown) => {
        if (isTransient(error)) report.passingFailure = error;
        report.problems.push(`Cannot ${what}: ${messageOf(error)}`);
      },
    );
  };
  for (const { node, why } of toIgnore) {
    await write(`hide node/${node.name} from the MCO`, `hid node/${node.name} from the MCO: ${why}`, () =>
      mark(kube, node, why),
    );
  }
  for (const node of toRestore) {
    await write(`show node/${node.name} to the MCO`, `showed node/${node.name} to the MCO again`, () =>
      mark(kube, node, null),
    );
  }

  const path = pathOf('clusteroperators', { name: MCO.operator });
  const operator = await kube.find<WireObject>(path);
  const note =
    ignored.length > 0
      ? `Deleting Machines whose daemon pod is unready or past its grace: ${ignored.toSorted().join(', ')}`
      : null;
  if (operator && (operator.metadata?.annotations?.[KEYS.ignored] ?? null) !== note) {
    const patch = { metadata: { annotations: { [KEYS.ignored]: note } } };
    const object = `clusteroperator/${MCO.operator}`;
    await write(`update the note on ${object}`, `${note ? 'wrote' : 'removed'} the note on ${object}`, () =>
      kube.patch(path, patch),
    );
  }
  return report;
}

function mark(kube: Kube, node: Node, why: string | null): Promise<unknown> {
  const metadata = { uid: node.uid, labels: { [KEYS.deleting]: why && 'true' }, annotations: { [KEYS.ignored]: why } };
  return kube.patch(pathOf('nodes', node), { metadata }).catch(unless(404));
}
