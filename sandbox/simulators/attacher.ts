import { type Api, ignoring } from '../api/client.js';
import { instanceIdOf, timestamp } from '../api/objects.js';
import type { View } from '../api/view.js';
import { WorkQueue } from '../api/work-queue.js';

const FINALIZER = 'external-attacher/ebs-csi-aws-com';
const DETACH_MS = 200;

/** The CSI attacher: it attaches what the real attach-detach controller asks for, and lets go after a delay. */
export class Attacher {
  detachMs = DETACH_MS;
  readonly queue: WorkQueue;
  private readonly failing = new Set<string>();
  private readonly askedAt = new Map<string, number>();

  constructor(
    private readonly api: Api,
    private readonly view: View,
    report: (error: unknown) => void,
  ) {
    this.queue = new WorkQueue((name) => this.sync(name), report);
    view.attachments.onChange(({ object }) => this.queue.add(object.metadata.name));
  }

  /** Detaching this volume fails until the returned function is called. */
  failDetach(volume: string): () => void {
    this.failing.add(volume);
    return () => {
      this.failing.delete(volume);
      for (const { metadata } of this.view.attachments.all()) this.queue.add(metadata.name);
    };
  }

  reset(): void {
    this.detachMs = DETACH_MS;
    this.failing.clear();
    this.askedAt.clear();
  }

  private async sync(name: string): Promise<void> {
    const attachment = this.view.attachments.get(name);
    if (!attachment) return;
    const { metadata, spec, status } = attachment;
    const setStatus = (next: object): Promise<unknown> =>
      this.api.patchStatus('volumeattachments', name, { status: next }).catch(ignoring(404));
    // With its finalizer, the attacher notes the driver's name for the node. For EBS that is the instance's id.
    const node = this.view.nodes.get(spec.nodeName);
    const annotations = { 'csi.alpha.kubernetes.io/node-id': node && instanceIdOf(node) };
    const { resourceVersion } = metadata;
    const setFinalizers = (finalizers: string[]): Promise<unknown> =>
      this.api
        .patch('volumeattachments', name, { metadata: { finalizers, annotations, resourceVersion } })
        .catch(ignoring(404, 409));

    if (!metadata.deletionTimestamp) {
      if (!metadata.finalizers?.includes(FINALIZER)) await setFinalizers([FINALIZER]);
      else if (!status?.attached) await setStatus({ attached: true });
    } else if (this.failing.has(spec.source.persistentVolumeName ?? '')) {
      if (!status?.detachError)
        await setStatus({ attached: true, detachError: { message: 'VolumeInUse', time: timestamp() } });
    } else {
      const askedAt = this.askedAt.get(metadata.uid) ?? Date.now();
      this.askedAt.set(metadata.uid, askedAt);
      const left = askedAt + this.detachMs - Date.now();
      if (left > 0) this.queue.addAfter(name, left);
      else await setFinalizers([]);
    }
  }
}
