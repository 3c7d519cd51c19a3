import pLimit from 'p-limit';
import { workloadOf } from '../decide/facts/pods.js';
import { leavingMark, mayBelongToDeployment } from '../decide/facts/replicas.js';
import type { Remediation } from '../decide/index.js';
import { isTransient, messageOf, retryAfterOf } from '../errors.js';
import { patchDetachment } from '../kubernetes/detach.js';
import type { Snapshot, SurgeAction } from '../model/decision.js';
import type { SurgeAttempt } from '../model/workloads.js';
import { SECOND } from '../time.js';
import { LINGERS_AFTER, within, withoutHolding } from '../wait.js';
import type { Gate } from './gate.js';
import type { TaskContext } from './task-context.js';

const MOST_AT_ONCE = 16;
const PAUSES = { changed: 100, passing: SECOND, refused: 10 * SECOND };

/**
 * Detaches pods and puts them back. The writes run in the background, so that a webhook that hangs cannot make a drain
 * miss its deadline.
 */
export class Surger {
  private readonly limit = pLimit(MOST_AT_ONCE);
  private readonly inFlight = new Set<Promise<void>>();
  /** By namespace, the mark that this node had when `lookAround` last read it. */
  private readonly lookedAfter = new Map<string, string>();

  constructor(
    private readonly context: TaskContext,
    private readonly gate: Gate,
  ) {}

  get isBusy(): boolean {
    return this.inFlight.size > 0;
  }

  /**
   * Two drains could each count on the replica that the other is about to evict. So each reads the other Nodes after
   * it has marked its own, and the later one must then see the earlier. The pods are read last, in case the earlier
   * drain has ended already. Returns true if it has just read, and the caller must then decide again.
   */
  async lookAround({ node }: Snapshot, { drain, pods }: Remediation): Promise<boolean> {
    const mark = node && leavingMark(node);
    if (!mark || !drain?.options.surge || !drain.isCordoned || drain.isEmpty) return false;
    const unread = pods.leaving.filter(
      (pod) => mayBelongToDeployment(pod) && this.lookedAfter.get(pod.namespace) !== mark,
    );
    if (unread.length === 0) return false;
    this.context.observer.includeCordoned();
    await this.context.observer.nodes.refresh();
    await this.context.observer.workloads.refreshReplicas(unread);
    for (const { namespace } of unread) this.lookedAfter.set(namespace, mark);
    return true;
  }

  send(action: SurgeAction): void {
    const { surgeAttempts } = this.context.observer.workloads;
    const { uid } = action.pod;
    const workload = workloadOf(action.pod);
    // Send one write at a time for each workload, because the decision has not counted the one on its way. The runner
    // decides again when that one is answered.
    if ([...surgeAttempts.values()].some((attempt) => attempt.kind === 'sending' && attempt.workload === workload))
      return;
    surgeAttempts.set(uid, { kind: 'sending', workload });
    const sent = withoutHolding(this.limit, () => this.write(action)).then((failure) => {
      if (failure) surgeAttempts.set(uid, failure);
      else surgeAttempts.delete(uid);
      if (failure) {
        this.context.rereads.noteDoubtAboutPods();
        this.context.rereads.noteFailedWrite();
      }
      this.inFlight.delete(sent);
      this.context.observer.ring();
    });
    this.inFlight.add(sent);
  }

  async settle(): Promise<void> {
    await within(3 * LINGERS_AFTER, Promise.all(this.inFlight));
  }

  private async write(action: SurgeAction): Promise<SurgeAttempt | undefined> {
    const { kube } = this.context.ports;
    try {
      if (action.kind === 'detach' && this.gate.isClosed()) return undefined;
      const pod = await patchDetachment(kube, action);
      if (!pod) return { kind: 'failed', retryAt: kube.now() + PAUSES.changed };
      this.context.observer.pods(pod.node ?? '').put(pod);
      this.context.observer.workloads.put(pod);
      this.context.reporter.surged(action);
      return undefined;
    } catch (error) {
      const pause = Math.max(retryAfterOf(error), isTransient(error) ? PAUSES.passing : PAUSES.refused);
      return { kind: 'failed', message: messageOf(error), retryAt: kube.now() + pause };
    }
  }
}
