import { groupPods } from '../decide/facts/pod-groups.js';
import { groupByWorkload } from '../decide/facts/replicas.js';
import type { Kube } from '../kubernetes/client.js';
import { readWantedReplicas } from '../kubernetes/read-workloads.js';
import { findVolumes } from '../kubernetes/volumes.js';
import type { Reason } from '../model/blocker.js';
import type { Node } from '../model/cluster.js';
import { NO_CONTENTS } from '../model/decision.js';
import type { Moved } from '../model/roll.js';
import type { Observer } from '../observe/observer.js';
import { isServicePod } from '../preview/pure/outages.js';
import { SECOND } from '../time.js';
import { movedWorkloads, whyNotMoved } from './pure/roll.js';

/** The pods that leave one node, and their replacements. */
export class MovedPods {
  private readonly wanted = new Map<string, { readonly replicas: number | undefined; readonly at: number }>();

  constructor(
    private readonly kube: Kube,
    private readonly observer: Observer,
  ) {}

  /**
   * Notes the workloads that will lose a pod. This must be stored before the first eviction, because the pods cannot be
   * read afterwards.
   */
  async before(node: Node): Promise<Moved[]> {
    const { kube, observer } = this;
    await observer.pods(node.name).refresh();
    const pods = observer.podsOn(node.name);
    const leaving = groupPods(observer.snapshot({ node, contents: { ...NO_CONTENTS, pods } })).leaving.filter(
      isServicePod,
    );
    const around = await observer.workloads.podsIn(leaving.map(({ namespace }) => namespace));
    const volumesByClaim = await findVolumes(kube, leaving);
    return movedWorkloads(leaving, around, observer.nodes.items, { volumesByClaim, limits: new Map() });
  }

  async whyNotReady(moved: readonly Moved[]): Promise<(Reason & { object: string })[]> {
    const namespaces = moved.map(({ workload }) => workload.split('/')[1] ?? '');
    const replicas = groupByWorkload(await this.observer.workloads.podsIn(namespaces, { follows: true }));
    const reasons = moved.map(async (each) => {
      const pods = replicas.get(each.workload) ?? [];
      return whyNotMoved(each, pods, undefined) && whyNotMoved(each, pods, await this.wantedBy(each.workload));
    });
    return (await Promise.all(reasons)).filter((reason) => reason !== undefined);
  }

  /**
   * How many replicas the workload wants. The first call reads nothing, because most workloads recover within a few
   * seconds.
   */
  private async wantedBy(workload: string): Promise<number | undefined> {
    const known = this.wanted.get(workload);
    const pause = Math.max(3, this.wanted.size) * SECOND;
    if (known && Date.now() < known.at + pause) return known.replicas;
    const replicas = known && (await readWantedReplicas(this.kube, workload));
    this.wanted.set(workload, { replicas, at: Date.now() });
    return replicas;
  }
}
