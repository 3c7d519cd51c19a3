import pLimit from 'p-limit';
import { pausedNodes } from '../decide/facts/pause.js';
import { isNodeInScope, levelOf } from '../decide/index.js';
import { isTransient, messageOf } from '../errors.js';
import { ApiFailure, unless } from '../kubernetes/answer.js';
import type { Kube } from '../kubernetes/client.js';
import { pathOf } from '../kubernetes/paths.js';
import type { WirePod } from '../kubernetes/wire.js';
import type { Snapshot } from '../model/decision.js';
import { KEYS, UPSTREAM } from '../names.js';
import { counted } from '../printable.js';
import { type PodReference, podReference } from './pod-scan.js';
import { type GuardOptions, type GuardReport, mayGuard } from './report.js';

const MOST_AT_ONCE = 12;
const MOST_NAMED = 10;
const ifGuardedByUs = (pod: WirePod): PodReference | undefined =>
  KEYS.guarded in (pod.metadata?.annotations ?? {}) ? podReference(pod) : undefined;

/** Those of these pods that the configuration wants guarded. */
export function needingGuard(pods: readonly PodReference[], { config, nodes }: Snapshot): PodReference[] {
  if (levelOf('autoscaler', { config }) === 'ignore') return [];
  const inScope = new Set(nodes.filter((node) => isNodeInScope({ config, node })).map(({ name }) => name));
  return pods.filter(({ isUnguarded, node = '' }) => isUnguarded && (!config.nodeSelector || inScope.has(node)));
}

/**
 * Tells the autoscaler not to evict DaemonSet pods. It annotates the pods, because changing their template would
 * restart them.
 */
export class DaemonPodGuard {
  private readonly taken = new Set<string>();
  private readonly problems: string[] = [];
  private readonly counts = { written: 0, left: 0, withheld: 0 };
  private isCutOff = false;
  private passingFailure: unknown;

  constructor(
    private readonly kube: Kube,
    private readonly snapshot: Snapshot,
    private readonly options: GuardOptions,
  ) {}

  /** Leaves the pods of paused nodes alone. */
  guard(pods: readonly PodReference[]): Promise<void> {
    const paused = new Set(pausedNodes(this.snapshot.nodes).map(({ name }) => name));
    return this.write(needingGuard(pods, this.snapshot).filter(({ node = '' }) => !paused.has(node)));
  }

  async unguard(): Promise<void> {
    await this.write((await this.kube.list(pathOf('pods'), ifGuardedByUs, { metadataOnly: true })).items);
  }

  report(): GuardReport {
    const { verb, problems, passingFailure } = this;
    const { written, left, withheld } = this.counts;
    const say = (count: number, sentence: (pods: string) => string): string[] =>
      count > 0 ? [sentence(counted(count, 'DaemonSet pod'))] : [];
    const unnamed = problems.length > MOST_NAMED ? [`Cannot ${verb} ${problems.length - MOST_NAMED} more`] : [];
    return {
      changes: say(written, (pods) => `${verb}ed ${pods} from the autoscaler`),
      notes: [
        ...say(withheld, (pods) => `would ${verb} ${pods} from the autoscaler`),
        ...say(left, (pods) => `${pods} left for the next sweep`),
      ],
      problems: [...problems.slice(0, MOST_NAMED), ...unnamed],
      passingFailure,
    };
  }

  private get verb(): string {
    return this.options.isRemoving ? 'unprotect' : 'protect';
  }

  private async write(found: readonly PodReference[]): Promise<void> {
    const { snapshot, options, counts } = this;
    const pods = found.filter(({ uid }) => !this.taken.has(uid));
    for (const { uid } of pods) this.taken.add(uid);
    if (!mayGuard(snapshot, options) || (!options.isRemoving && levelOf('autoscaler', snapshot))) {
      counts.withheld += pods.length;
      return;
    }
    await pLimit(MOST_AT_ONCE).map(pods, async (pod) => {
      if (this.isCutOff || Date.now() >= (options.until ?? Number.POSITIVE_INFINITY)) {
        counts.left++;
        return;
      }
      try {
        if (await annotate(this.kube, pod, options.isRemoving === true)) counts.written++;
      } catch (error) {
        if (isTransient(error)) this.passingFailure = error;
        this.isCutOff ||= !(error instanceof ApiFailure) || error.isAboutAccess;
        this.problems.push(`Cannot ${this.verb} pod/${pod.namespace}/${pod.name}: ${messageOf(error)}`);
      }
    });
  }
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
