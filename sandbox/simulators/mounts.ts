import { type Api, ignoring } from '../api/client.js';
import type { Pod } from '../api/objects.js';
import type { View } from '../api/view.js';
import { WorkQueue } from '../api/work-queue.js';
import type { Note } from './journal.js';
import { kubeletTimes } from './kubelet-times.js';
import { inUseName, volumesOf } from './volume-names.js';

interface Volume {
  /** The UIDs of the pods that want it or have it mounted. */
  readonly users: Set<string>;
  unstagedAt?: number;
}

interface NodeMounts {
  readonly volumes: Map<string, Volume>;
  reported: string[];
  /** The Node may no longer say what was last reported. */
  isStale?: boolean;
  lastReportAt: number;
  nextReportAt?: number;
}

export interface MountsHost {
  readonly note: Note;
  isSilent(node: string): boolean;
  onReport(node: string): void;
}

/** The kubelets' volume managers. A periodic report that would change nothing is not sent. */
export class Mounts {
  readonly queue: WorkQueue;
  private readonly nodes = new Map<string, NodeMounts>();

  constructor(
    private readonly api: Api,
    private readonly view: View,
    private readonly host: MountsHost,
    report: (error: unknown) => void,
  ) {
    this.queue = new WorkQueue((node) => this.sync(node), report);
  }

  want(pod: Pod): void {
    const node = pod.spec?.nodeName ?? '';
    for (const name of volumesOf(pod)) {
      const mounts: NodeMounts = this.nodes.get(node) ?? { volumes: new Map(), reported: [], lastReportAt: Date.now() };
      this.nodes.set(node, mounts);
      const users = mounts.volumes.get(name)?.users ?? new Set();
      if (users.has(pod.metadata.uid)) continue;
      mounts.volumes.set(name, { users: users.add(pod.metadata.uid) });
      this.queue.add(node);
    }
  }

  /** A volume is mounted only once it is attached, and the Node has listed it as in use. */
  canMount(pod: Pod): boolean {
    const node = pod.spec?.nodeName ?? '';
    const isAttached = (volume: string): boolean =>
      this.view.attachments
        .all()
        .some(
          ({ spec, status }) =>
            spec.nodeName === node && spec.source.persistentVolumeName === volume && status?.attached,
        );
    return volumesOf(pod).every((volume) => this.nodes.get(node)?.reported.includes(volume) && isAttached(volume));
  }

  /** A volume's unstaging begins when its last pod has let go. */
  release(pod: Pod): void {
    const node = pod.spec?.nodeName ?? '';
    for (const name of volumesOf(pod)) {
      const volume = this.nodes.get(node)?.volumes.get(name);
      if (!volume?.users.delete(pod.metadata.uid) || volume.users.size > 0) continue;
      volume.unstagedAt = Date.now() + kubeletTimes.unstage;
      this.queue.add(node);
    }
  }

  reportAgain(node: string): void {
    const mounts = this.nodes.get(node);
    if (!mounts) return;
    mounts.isStale = true;
    this.queue.add(node);
  }

  reset(): void {
    this.nodes.clear();
  }

  private async sync(node: string): Promise<void> {
    const mounts = this.nodes.get(node);
    if (!mounts || this.host.isSilent(node)) return;
    const now = Date.now();
    for (const [volume, { unstagedAt }] of mounts.volumes) {
      if (unstagedAt === undefined || unstagedAt > now) continue;
      mounts.volumes.delete(volume);
      this.host.note({ node, volume, event: 'unstaged' });
    }
    const inUse = [...mounts.volumes.keys()].sort();
    const { reportEvery } = kubeletTimes;
    const hasNews = mounts.isStale || inUse.join() !== mounts.reported.join();
    const nextTick = now + reportEvery - ((now - mounts.lastReportAt) % reportEvery);
    mounts.nextReportAt = hasNews ? (mounts.nextReportAt ?? nextTick) : undefined;
    if (mounts.nextReportAt !== undefined && mounts.nextReportAt <= now) await this.report(node, mounts, inUse);

    const unstagings = [...mounts.volumes.values()].flatMap(({ unstagedAt }) => unstagedAt ?? []);
    const next = Math.min(mounts.nextReportAt ?? Number.POSITIVE_INFINITY, ...unstagings);
    if (Number.isFinite(next)) this.queue.addAfter(node, next - Date.now());
  }

  private async report(node: string, mounts: NodeMounts, inUse: string[]): Promise<void> {
    const at = Date.now();
    await this.api.patchStatus('nodes', node, { status: { volumesInUse: inUse.map(inUseName) } }).catch(ignoring(404));
    for (const volume of new Set([...mounts.reported, ...inUse])) {
      if (mounts.reported.includes(volume) === inUse.includes(volume)) continue;
      this.host.note({ node, volume, event: inUse.includes(volume) ? 'in-use' : 'not-in-use', at });
    }
    Object.assign(mounts, { reported: inUse, isStale: false, lastReportAt: at, nextReportAt: undefined });
    this.host.onReport(node);
  }
}
