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

/** Upstream looks again every second or so, and ignores a pod a minute after its grace. */
const RETRY_MS = 200;
const IGNORED_AFTER_MS = 3000;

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
  constructor(api: Api, view: View, aws: AwsStandIn, report: (error: unknown) => void) {
    super(api, view, aws, view.nodeClaims, KARPENTER_FINALIZER, report);
    view.nodes.onChange(({ object: node }) => {
      if (!this.isRunning || !node.metadata.deletionTimestamp) return;
      const claim = view.nodeClaims.all().find((each) => instanceIdOf(each) === instanceIdOf(node));
      if (claim) api.delete('nodeclaims', keyOf(claim)).catch(ignoring(404)).catch(report);
    });
  }

  protected async carryOn(claim: Machine): Promise<void> {
    this.queue.addAfter(keyOf(claim), RETRY_MS);
    const node = this.nodeOf(claim);
    if (node && !node.metadata.deletionTimestamp) return this.api.delete('nodes', keyOf(node)).catch(ignoring(404));
    const isGone = this.aws.instances.get(instanceIdOf(claim) ?? '')?.state === 'terminated';
    const endsAt = Date.parse(claim.metadata.annotations?.[TERMINATION_TIME] ?? '9999');
    // A termination time that cannot be parsed stalls the deletion.
    if (Number.isNaN(endsAt) || (node && !isGone && !(await this.drain(node, endsAt))) || !this.terminate(claim))
      return;
    if (node?.metadata.finalizers?.includes(KARPENTER_FINALIZER)) await this.removeFinalizer(node, 'nodes');
    // The NodeClaim stays for as long as its Node does, whichever finalizer keeps the Node.
    else if (!node) await this.removeFinalizer(claim);
  }

  /** Karpenter's drain does not cordon the node, and it evicts DaemonSet pods too. */
  private async drain(node: Node, endsAt: number): Promise<boolean> {
    if (!node.spec?.taints?.some(({ key }) => key === DISRUPTED)) await this.mark(node);
    const here = this.view.podsOn(node.metadata.name);
    const isIgnored = ({ metadata }: Pod): boolean =>
      Date.parse(metadata.deletionTimestamp ?? '') + IGNORED_AFTER_MS < Date.now();
    const pods = here.filter((pod) => !isSparedByKarpenter(pod) && !isFinished(pod) && !isIgnored(pod));
    const tier = Math.min(...pods.map(tierOf));
    for (const pod of pods.filter(({ metadata }) => !metadata.deletionTimestamp)) {
      const isDue = Date.now() >= endsAt - (pod.spec?.terminationGracePeriodSeconds ?? 0) * 1000;
      const isProtected = pod.metadata.annotations?.['karpenter.sh/do-not-disrupt'] === 'true';
      if (isDue) await this.api.delete('pods', keyOf(pod), { gracePeriodSeconds: 1 }).catch(ignoring(404));
      else if (tierOf(pod) === tier && !isProtected) await this.api.evict(pod).catch(ignoring(404, 429, 500));
    }
    const kept = here.flatMap(volumesOf);
    const isDetaching = this.view.attachments
      .all()
      .some(
        ({ spec }) => spec.nodeName === node.metadata.name && !kept.includes(spec.source.persistentVolumeName ?? ''),
      );
    return pods.length === 0 && (!isDetaching || Date.now() >= endsAt);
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
