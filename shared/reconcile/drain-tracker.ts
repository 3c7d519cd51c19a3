import type { PodGroups } from '../decide/facts/pod-groups.js';
import { orderOf, podObject, tierName } from '../decide/facts/pods.js';
import { type Blocker, goesWithoutSaying } from '../model/blocker.js';
import type { Pod } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import type { PodState, Progress, View } from '../model/progress.js';
import { explainAll } from '../text/blockers.js';

/** A wait that is part of every drain, such as for a pod to stop, is shown only once it has lasted this long. */
const SLOW_TO_STOP = 5000;

/** Follows a node's pods and volumes from one snapshot to the next, and gives each one that has gone. */
export class DrainTracker {
  private readonly pods = new Map<string, { pod: Pod; state: PodState }>();
  private readonly volumes = new Map<string, string>();

  follow(
    { contents, node }: Snapshot,
    { leaving, wedged, staying }: PodGroups,
    blockers: readonly Blocker[],
  ): Omit<Progress, 'at' | 'subject'>[] {
    if (!contents || !node?.record?.cordon) return [];
    const gone: Omit<Progress, 'at' | 'subject'>[] = [];
    const states = new Map(
      blockers.map(({ kind, object }): [string, PodState] => [
        object,
        kind === 'terminating' ? 'stopping' : kind === 'surging' || kind === 'unmounting' ? 'waiting' : 'blocked',
      ]),
    );
    for (const pod of leaving)
      this.pods.set(pod.uid, { pod, state: pod.deletion ? 'stopping' : (states.get(podObject(pod)) ?? 'waiting') });
    for (const pod of wedged) this.pods.set(pod.uid, { pod, state: 'wedged' });
    // A pod that is no longer waited for has not gone.
    for (const { pod, why } of staying) if (why !== 'finished') this.pods.delete(pod.uid);
    const present = new Set([...leaving, ...wedged].map(({ uid }) => uid));
    for (const { pod, state } of this.pods.values()) {
      if (state === 'gone' || present.has(pod.uid) || contents.attempts.get(pod.uid)?.kind === 'sending') continue;
      this.pods.set(pod.uid, { pod, state: 'gone' });
      gone.push({ kind: 'gone', text: `gone: ${podObject(pod)}`, object: podObject(pod), hadVolumes: pod.hasVolumes });
    }
    for (const [uid, volume] of this.volumes) {
      if (contents.attachments.some((attachment) => attachment.uid === uid)) continue;
      this.volumes.delete(uid);
      gone.push({ kind: 'detached', text: `detached volume ${volume}`, object: volume });
    }
    for (const { uid, name, volume } of contents.attachments) this.volumes.set(uid, volume ?? name);
    return gone;
  }

  /** The drain as it stands, for a live display. */
  view(snapshot: Snapshot, blockers: readonly Blocker[], subject: string): View {
    const known = [...this.pods.values()];
    const orders = [...new Set(known.map(({ pod }) => orderOf(pod)))].sort((a, b) => a - b);
    const tiers = orders.map((order) => ({
      name: tierName(order),
      pods: known.filter(({ pod }) => orderOf(pod) === order).map(({ state }) => state),
    }));
    const staying = snapshot.contents?.pods.filter(({ uid }) => !this.pods.has(uid)).length ?? 0;
    const shown = explainAll(
      blockers.filter((blocker) => !goesWithoutSaying(blocker) || snapshot.now - blocker.since >= SLOW_TO_STOP),
      snapshot,
      subject,
    );
    return { subject, tiers, staying, blockers: shown };
  }
}
