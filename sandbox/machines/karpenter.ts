import type { Api } from '../api/client.js';
import { ignoring } from '../api/client.js';
import type { Machine, Node, Pod } from '../api/objects.js';
import { instanceIdOf, isDaemonSetPod, isFinished, isMirrorPod, keyOf } from '../api/objects.js';
import type { View } from '../api/view.js';
import type { AwsStandIn } from '../aws/index.js';
import { volumesOf } from '../simulators/volume-names.js';
import { DeletionController } from './controller.js';

export const KARPENTER_FINALIZER = 'karpenter.sh/termination';
export const TERMINATION_TIME = 'karpenter.sh/nodeclaim-termination-timestamp';
const DISRUPTED = 'karpenter.sh/disrupted';

/** Upstream looks again every second or so, takes 5 s over any drain, and ignores a pod a minute after its grace. */
const RETRY_MS = 200;
const LEAST_DRAIN_MS = 250;
const IGNORED_AFTER_MS = 3000;

/** Of durations, the sandbox understands only seconds. */
const secondsIn = (duration: string): number => Number(/^(\d+)s$/.exec(duration)?.[1]);

export function terminationTimeOf({ metadata }: Machine): number {
  return Date.parse(metadata.annotations?.[TERMINATION_TIME] ?? '9999');
}

export function refusesDisruption({ metadata, status }: Pod, time: number): boolean {
  const value = metadata.annotations?.['karpenter.sh/do-not-disrupt'] ?? '';
  return value === 'true' || time < Date.parse(status?.startTime ?? '') + secondsIn(value) * 1000;
}

export function isSparedByKarpenter(pod: Pod): boolean {
  const tolerates = pod.spec?.tolerations?.some(({ key, operator }) =>
    key ? key === DISRUPTED : operator === 'Exists',
  );
  return isMirrorPod(pod) || tolerates === true;
}

const tierOf = (pod: Pod): number =>
  (pod.spec?.priorityClassName?.startsWith('system-') ? 2 : 0) + (isDaemonSetPod(pod) ? 1 : 0);

/** Karpenter's termination of a NodeClaim and its Node. Deleting either one deletes the other. */
export class KarpenterController extends DeletionController {
  private readonly drainingSince = new Map<string, number>();

  constructor(api: Api, view: View, aws: AwsStandIn, report: (error: unknown) => void) {
    super(api, view, aws, view.nodeClaims, KARPENTER_FINALIZER, report);
    view.nodes.onChange(({ object: node }) => {
      if (!this.isRunning || !node.metadata.deletionTimestamp) return;
      const claim = view.nodeClaims.all().find((each) => instanceIdOf(each) === instanceIdOf(node));
      if (claim) api.delete('nodeclaims', keyOf(claim)).catch(ignoring(404)).catch(report);
    });
  }

  override stop(): void {
    super.stop();
    this.drainingSince.clear();
  }

  protected async carryOn(claim: Machine): Promise<void> {
    const { deletionTimestamp = '', annotations, resourceVersion } = claim.metadata;
    this.queue.addAfter(keyOf(claim), RETRY_MS);
    if (claim.spec.terminationGracePeriod && !annotations?.[TERMINATION_TIME]) {
      const time = new Date(Date.parse(deletionTimestamp) + secondsIn(claim.spec.terminationGracePeriod) * 1000);
      const metadata = { annotations: { [TERMINATION_TIME]: time.toISOString() }, resourceVersion };
      return void (await this.api.patch('nodeclaims', keyOf(claim), { metadata }).catch(ignoring(404, 409)));
    }
    const node = this.nodeOf(claim);
    if (node && !node.metadata.deletionTimestamp) return this.api.delete('nodes', keyOf(node)).catch(ignoring(404));
    const isGone = this.aws.instances.get(instanceIdOf(claim) ?? '')?.state === 'terminated';
    const endsAt = terminationTimeOf(claim);
    // A termination time that cannot be parsed stalls the deletion.
    if (Number.isNaN(endsAt) || (node && !isGone && !(await this.drain(node, endsAt))) || !this.terminate(claim))
      return;
    // The Node goes as soon as the instance has, with no regard for the volumes of wedged pods.
    if (node?.metadata.finalizers?.includes(KARPENTER_FINALIZER)) await this.removeFinalizer(node, 'nodes');
    // The NodeClaim stays for as long as its Node does, whichever finalizer keeps the Node.
    else if (!node) await this.removeFinalizer(claim);
  }

  /** Karpenter's drain does not cordon the node, and it evicts DaemonSet pods too. */
  private async drain(node: Node, endsAt: number): Promise<boolean> {
    const { name, uid } = node.metadata;
    if (!node.spec?.taints?.some(({ key }) => key === DISRUPTED)) await this.mark(node);
    const since = this.drainingSince.get(uid) ?? Date.now();
    this.drainingSince.set(uid, since);
    const here = this.view.podsOn(name);
    const isIgnored = ({ metadata }: Pod): boolean =>
      Date.parse(metadata.deletionTimestamp ?? '') + IGNORED_AFTER_MS < Date.now();
    const pods = here.filter((pod) => !isSparedByKarpenter(pod) && !isFinished(pod) && !isIgnored(pod));
    const tier = Math.min(...pods.map(tierOf));
    await Promise.all(pods.map((pod) => this.remove(pod, endsAt, tierOf(pod) === tier)));
    const kept = here.flatMap(volumesOf);
    const isDetaching = this.view.attachments
      .all()
      .some(({ spec }) => spec.nodeName === name && !kept.includes(spec.source.persistentVolumeName ?? ''));
    return pods.length === 0 && Date.now() >= since + LEAST_DRAIN_MS && (!isDetaching || Date.now() >= endsAt);
  }

  /** A pod whose grace no longer fits before the termination time is deleted with what is left, in whatever tier it is. */
  private async remove(pod: Pod, endsAt: number, hasTurn: boolean): Promise<void> {
    const { deletionTimestamp } = pod.metadata;
    const gracePeriodSeconds = Math.max(1, Math.floor((endsAt - Date.now()) / 1000));
    const stopsAt = deletionTimestamp
      ? Date.parse(deletionTimestamp)
      : Date.now() + (pod.spec?.terminationGracePeriodSeconds ?? 0) * 1000;
    if (stopsAt > endsAt) await this.api.delete('pods', keyOf(pod), { gracePeriodSeconds }).catch(ignoring(404));
    else if (hasTurn && !deletionTimestamp && !refusesDisruption(pod, Date.now()))
      await this.api.evict(pod).catch(ignoring(404, 429, 500));
  }

  private async mark({ metadata: { name } }: Node): Promise<void> {
    const mark = ({ metadata, spec = {} }: Node): void => {
      metadata.labels = { ...metadata.labels, 'node.kubernetes.io/exclude-from-external-load-balancers': 'karpenter' };
      spec.taints = [
        ...(spec.taints ?? []).filter(({ key }) => key !== DISRUPTED),
        { key: DISRUPTED, effect: 'NoSchedule' },
      ];
    };
    await this.api.update('nodes', name, mark).catch(ignoring(404));
  }
}
