import pLimit from 'p-limit';
import { workloadOf } from '../decide/facts/pods.js';
import { messageOf } from '../errors.js';
import { unless } from '../kubernetes/answer.js';
import { listJobs } from '../kubernetes/jobs.js';
import { LIVE_PODS, pathOf } from '../kubernetes/paths.js';
import { readPod } from '../kubernetes/read-pod.js';
import { listServed } from '../kubernetes/services.js';
import type { WirePod } from '../kubernetes/wire.js';
import type { Cost } from '../model/account.js';
import type { Pod } from '../model/cluster.js';
import type { Ports } from '../observe/ports.js';
import { SECOND } from '../time.js';
import { sleep } from '../wait.js';
import { inTime } from './last-write.js';
import {
  type Aftermath,
  awaitsScheduler,
  lostTries,
  outagesAfter,
  podsLeftPending,
  type Removal,
  withEnd,
} from './pure/effects.js';

const MOST_AT_ONCE = 4;
/** A look waits for this long a lull in the removals, so that it takes nothing from a burst. */
const LULL = 300;
/** A busy server answers the requests of one burst far apart, so the lull must be as long as the last answer took. */
const LONGEST_LULL = 3 * SECOND;
/** After a look, the next waits this many times as long as that one took. */
const REST = 10;
const LAST_LOOK_WITHIN = 3 * SECOND;
const ASKS_EVERY = 100;

const namespaceOf = (object: string): string => object.split('/')[1] ?? '';

/**
 * Sees what becomes of the pods that a runner removes. It looks in the background just after each burst, while the pods
 * are stopping, and once more when the runner ends. No decision waits for it.
 */
export class Witness {
  /** Why something could not be seen. */
  doubt: string | undefined;
  private readonly removals = new Map<string, Removal>();
  private unjudged: Removal[] = [];
  /** By namespace. */
  private readonly members = new Map<string, { all: Map<string, Set<string>>; read: Promise<void> }>();
  private readonly limit = pLimit(MOST_AT_ONCE);
  private looking: Promise<void> = Promise.resolve();
  private timer: NodeJS.Timeout | undefined;
  private restsUntil = 0;
  private askedAt = 0;

  constructor(
    private readonly ports: Ports,
    private readonly costsSoFar: () => readonly Cost[],
    private readonly onCosts: (costs: readonly Cost[]) => void,
  ) {}

  get hasRemovals(): boolean {
    return this.removals.size > 0;
  }

  /** Call it before the pod is asked to leave, because a Service forgets its pod once that has gone. */
  expect({ namespace }: Pod): void {
    this.askedAt = Date.now();
    if (!this.members.has(namespace)) void this.readMembers(namespace);
  }

  note(removal: Removal): void {
    if (this.removals.has(removal.pod.uid)) return;
    this.removals.set(removal.pod.uid, removal);
    this.unjudged.push(removal);
    clearTimeout(this.timer);
    const lull = Math.max(LULL, Math.min(LONGEST_LULL, Date.now() - this.askedAt));
    this.timer = setTimeout(() => this.lookSoon(), Math.max(lull, this.restsUntil - Date.now())).unref();
  }

  /** Judges what is left, and follows up the costs that were still going on. `isEmpty` says that the pods have gone. */
  async close(isEmpty: boolean): Promise<void> {
    this.stop();
    const last = async (): Promise<void> => {
      await this.looking;
      const fresh = this.unjudged.splice(0);
      const open = this.costsSoFar().filter(
        ({ kind, endedAt, isVoid }) => (kind === 'outage' || kind === 'left-pending') && !endedAt && !isVoid,
      );
      const namespaces = [...this.removals.values()].filter(({ pod }) => pod.owner).map(({ pod }) => pod.namespace);
      const all = new Set([
        ...namespaces,
        ...fresh.map(({ pod }) => pod.namespace),
        ...open.map(({ object }) => namespaceOf(object)),
      ]);
      await Promise.all([...all].map((namespace) => this.lastLook(namespace, fresh, open, isEmpty)));
    };
    await inTime(LAST_LOOK_WITHIN, last()).catch((error: unknown) => this.doubts(error));
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  private lookSoon(): void {
    this.looking = this.looking.then(async () => {
      const [fresh, startedAt] = [this.unjudged.splice(0), Date.now()];
      const namespaces = [...new Set(fresh.map(({ pod }) => pod.namespace))];
      const looks = namespaces.map(async (namespace) => {
        const own = fresh.filter(({ pod }) => pod.namespace === namespace);
        // What could not be read now is tried again at the end.
        await this.judge(namespace, own, []).catch(() => this.unjudged.push(...own));
      });
      await Promise.all(looks);
      this.restsUntil = Date.now() + REST * (Date.now() - startedAt);
    });
  }

  private async lastLook(
    namespace: string,
    fresh: readonly Removal[],
    open: readonly Cost[],
    isEmpty: boolean,
  ): Promise<void> {
    const { kube, config } = this.ports;
    const isHere = ({ pod }: Removal): boolean => pod.namespace === namespace;
    const [unjudged, removals] = [fresh.filter(isHere), [...this.removals.values()].filter(isHere)];
    const costs = open.filter(({ object }) => namespaceOf(object) === namespace);
    const outages = costs.filter(({ kind }) => kind === 'outage');
    const needsAll = unjudged.length + outages.length > 0;
    let pods = needsAll ? await this.judge(namespace, unjudged, outages) : await this.readPods(namespace, removals);
    const until = Date.now() + config.timings.schedulerHearsWithin;
    while (isEmpty && awaitsScheduler(removals, pods) && Date.now() < until) {
      await sleep(ASKS_EVERY, kube.signal);
      pods = await this.readPods(namespace, removals);
    }
    const known = costs.filter(({ kind }) => kind === 'left-pending').map(({ object }) => object);
    const workloads = [...new Set([...known, ...removals.map(({ pod }) => workloadOf(pod))])];
    this.onCosts(
      podsLeftPending(workloads, pods, kube.now()).filter(({ isVoid, object }) => !isVoid || known.includes(object)),
    );
  }

  private async judge(
    namespace: string,
    removals: readonly Removal[],
    outages: readonly Cost[],
  ): Promise<readonly Pod[]> {
    const { kube } = this.ports;
    const hasJobs = removals.some(({ pod }) => pod.owner?.kind === 'Job');
    const earlier = this.members.get(namespace);
    const [pods, jobs] = await Promise.all([
      this.readPods(namespace),
      hasJobs ? this.limit(() => listJobs(kube, namespace).catch(unless(403))) : undefined,
      earlier?.read,
      // A Service that has gained a pod elsewhere shows that only in its endpoints.
      earlier?.all.size === 0 ? undefined : this.readMembers(namespace),
    ]);
    const aftermath: Aftermath = { pods, members: this.members.get(namespace)?.all ?? new Map() };
    const isGoingOn = (object: string): boolean =>
      this.costsSoFar().some((cost) => cost.kind === 'outage' && cost.object === object && !cost.endedAt);
    const fresh = outagesAfter(removals, aftermath).filter(({ object }) => !isGoingOn(object));
    const all = [...outages, ...fresh].map((outage) => withEnd(outage, aftermath));
    this.onCosts([...all, ...lostTries(removals, jobs ?? new Map())]);
    return pods;
  }

  /** With `awaited`, only the pods that have no node are needed, unless a StatefulSet has yet to make one. */
  private async readPods(namespace: string, awaited?: readonly Removal[]): Promise<Pod[]> {
    const isNarrow = awaited?.every(({ pod }) => pod.owner?.kind !== 'StatefulSet');
    const fieldSelector = isNarrow ? `spec.nodeName=,${LIVE_PODS}` : LIVE_PODS;
    const project = (wire: WirePod): Pod | undefined =>
      this.removals.has(wire.metadata?.uid ?? '') ? undefined : readPod(wire);
    return (await this.limit(() => this.ports.kube.list(pathOf('pods', { namespace }), project, { fieldSelector })))
      .items;
  }

  private readMembers(namespace: string): Promise<void> {
    const all = this.members.get(namespace)?.all ?? new Map<string, Set<string>>();
    const read = this.limit(() => listServed(this.ports.kube, namespace, { withUnready: true })).then(
      (services) => {
        for (const { object, endpoints } of services) {
          all.set(object, new Set([...(all.get(object) ?? []), ...endpoints.map(({ pod }) => pod)]));
        }
      },
      (error: unknown) => this.doubts(error),
    );
    this.members.set(namespace, { all, read });
    return read;
  }

  private doubts(error: unknown): void {
    this.doubt ??= messageOf(error);
  }
}
