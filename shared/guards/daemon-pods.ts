import pLimit from 'p-limit';
import { taintOf } from '../decide/nodes.js';
import { pausedNodes } from '../decide/safety.js';
import { isNodeInScope, levelOf } from '../decide/scope.js';
import { isTransient, messageOf } from '../errors.js';
import { ApiFailure, unless } from '../kubernetes/answer.js';
import type { Kube } from '../kubernetes/client.js';
import { pathOf } from '../kubernetes/paths.js';
import type { WirePod } from '../kubernetes/wire.js';
import type { Node } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import { KEYS, UPSTREAM } from '../names.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { counted } from '../printable.js';
import type { PodReference } from './pod-scan.js';
import { listGuardedPods, podReference, scanPods } from './pod-scan.js';
import { emptyReport, type GuardOptions, type GuardReport, mayGuard } from './report.js';

const MOST_AT_ONCE = 12;
const MOST_NAMED = 10;
const ifGuardedByUs = (pod: WirePod): PodReference | undefined =>
  KEYS.guarded in (pod.metadata?.annotations ?? {}) ? podReference(pod) : undefined;

export async function findUnguarded(kube: Kube, { config, nodes }: Snapshot): Promise<PodReference[]> {
  if (levelOf('autoscaler', { config }) === 'ignore') return [];
  if (!config.nodeSelector) return (await scanPods(kube)).filter(({ isUnguarded }) => isUnguarded);
  const inScope = new Set(nodes.filter((node) => isNodeInScope({ config, node })).map(({ name }) => name));
  const pods = await listGuardedPods(kube, { metadataOnly: false });
  return pods.filter(({ isUnguarded, node = '' }) => isUnguarded && inScope.has(node));
}

function isCandidate(node: Node): boolean {
  return taintOf(node, UPSTREAM.deletionCandidate) !== undefined || taintOf(node, UPSTREAM.toBeDeleted) !== undefined;
}

/** Pods on nodes that the autoscaler has its eye on come first, and those on paused nodes not at all. */
async function inOrderOfNeed(kube: Kube, snapshot: Snapshot): Promise<PodReference[]> {
  const { nodes, config } = snapshot;
  const unguarded = await findUnguarded(kube, snapshot);
  const candidates = new Set(nodes.filter(isCandidate).map(({ name }) => name));
  const paused = new Set(pausedNodes(nodes).map(({ name }) => name));
  if (unguarded.length === 0 || candidates.size + paused.size === 0) return unguarded;
  const placed = config.nodeSelector ? unguarded : await listGuardedPods(kube, { metadataOnly: false });
  const items = placed.filter(({ isUnguarded }) => isUnguarded);
  const rank = ({ node = '' }: PodReference): number => (candidates.has(node) ? 0 : 1);
  return items.filter(({ node = '' }) => !paused.has(node)).sort((a, b) => rank(a) - rank(b));
}

/** Tells the autoscaler not to evict DaemonSet pods. The pods are annotated, since a changed template would restart them. */
export async function keepDaemonPodGuard(
  { kube }: Ports,
  observer: Observer,
  options: GuardOptions = {},
): Promise<GuardReport> {
  const snapshot = observer.snapshot();
  const report = emptyReport();
  const pods = options.isRemoving
    ? (await kube.list(pathOf('pods'), ifGuardedByUs, { metadataOnly: true })).items
    : await inOrderOfNeed(kube, snapshot);
  const verb = options.isRemoving ? 'unguard' : 'guard';
  if (pods.length === 0) return report;
  if (!mayGuard(snapshot, options) || (!options.isRemoving && levelOf('autoscaler', snapshot))) {
    return { ...report, notes: [`would ${verb} ${counted(pods.length, 'DaemonSet pod')} against the autoscaler`] };
  }

  const problems: string[] = [];
  let [written, left, isCutOff] = [0, 0, false];
  await pLimit(MOST_AT_ONCE).map(pods, async (pod) => {
    if (isCutOff || Date.now() >= (options.until ?? Number.POSITIVE_INFINITY)) {
      left++;
      return;
    }
    try {
      if (await annotate(kube, pod, options.isRemoving === true)) written++;
    } catch (error) {
      if (isTransient(error)) report.passingFailure = error;
      isCutOff ||= !(error instanceof ApiFailure) || error.isAboutAccess;
      problems.push(`Cannot ${verb} pod/${pod.namespace}/${pod.name}: ${messageOf(error)}`);
    }
  });
  report.problems.push(...problems.slice(0, MOST_NAMED));
  if (problems.length > MOST_NAMED) report.problems.push(`Cannot ${verb} ${problems.length - MOST_NAMED} more`);
  if (written > 0) report.changes.push(`${verb}ed ${counted(written, 'DaemonSet pod')} against the autoscaler`);
  if (left > 0) report.notes.push(`${counted(left, 'DaemonSet pod')} left for the next sweep`);
  return report;
}

async function annotate(kube: Kube, pod: PodReference, isRemoving: boolean): Promise<boolean> {
  const annotations = isRemoving
    ? { [KEYS.guarded]: null, [UPSTREAM.enableDaemonSetEviction]: pod.isExposed ? undefined : null }
    : { [KEYS.guarded]: 'true', [UPSTREAM.enableDaemonSetEviction]: 'false' };
  const patch = { metadata: { uid: pod.uid, annotations } };
  const isNamesake = (error: unknown): undefined =>
    /metadata\.uid/.test(messageOf(error)) ? undefined : unless(404, 409)(error);
  return (await kube.patch(pathOf('pods', pod), patch).catch(isNamesake)) !== undefined;
}
