import { isDead } from '../decide/facts/instances.js';
import { isSilent, leavesNoNode, remainingNode } from '../decide/facts/nodes.js';
import type { Remediation } from '../decide/index.js';
import { unless } from '../kubernetes/answer.js';
import type { Node } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { allInOrder, sleep } from '../wait.js';

/** Reads the cluster again whenever the watches, which can lag or hang, are not enough to act on. */
export class Rereads {
  /** The next decision comes no sooner than this. It is set only after a failed write. */
  private failedUntil: number | undefined;
  private arePodsInDoubt = false;
  /** The time of the cordon for which `otherNodeAfterCordon` has already read. */
  private checkedCordonAt: number | undefined;

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
  ) {}

  noteFailedWrite(retryAfter = 0): void {
    this.failedUntil = Math.max(this.failedUntil ?? 0, Date.now() + retryAfter);
  }

  /** An answer has shown that the list of pods may be wrong. */
  noteDoubtAboutPods(): void {
    this.arePodsInDoubt = true;
  }

  /** A retry is a new decision, which must see a pause or an `undo` that has come meanwhile. */
  async afterFailedWrite(snapshot: Snapshot): Promise<void> {
    if (this.failedUntil === undefined) return;
    await sleep(this.failedUntil - Date.now(), this.ports.kube.signal);
    await this.everything(snapshot);
    this.failedUntil = undefined;
  }

  async podsIfInDoubt({ name }: Node): Promise<void> {
    if (!this.arePodsInDoubt) return;
    this.arePodsInDoubt = false;
    await this.observer.pods(name).refresh();
  }

  /** Reads all that the snapshot rests on. */
  async everything({ node, contents, machine, proof }: Snapshot, { withMachines = false } = {}): Promise<void> {
    const { observer } = this;
    const lists = [
      observer.state,
      ...(node && contents ? [observer.pods(node.name), observer.attachments] : []),
      ...(machine ? [observer.machines] : []),
    ];
    // Whoever may not read Machines can still put a node back in service.
    if (withMachines && !machine) await observer.machines.refresh().catch(unless(403));
    // A silent node's instance may have registered again, and a fence depends on how many other nodes are silent.
    const isEnough = node && (!isSilent(node) || isDead(proof));
    await allInOrder([
      isEnough ? observer.reread(node) : observer.nodes.refresh(),
      ...lists.map((list) => list.refresh()),
    ]);
  }

  /**
   * Another drain may have cordoned the only other node just as this one cordoned its own. So an optional drain reads
   * one other node again after its cordon, before it evicts anything. Returns true if it has just done so, and the
   * caller must then decide again.
   */
  async otherNodeAfterCordon({ node, nodes, contents }: Snapshot, { drain }: Remediation): Promise<boolean> {
    if (!node || !contents || !drain?.isCordoned || drain.options.isCertain) return false;
    if (this.checkedCordonAt === drain.cordon.at) return false;
    const other = remainingNode([node], nodes);
    if (other) await this.observer.reread(other);
    const fresh = other && this.observer.nodes.get(other.uid);
    if (!fresh || leavesNoNode([node], [fresh])) await this.observer.nodes.refresh();
    this.checkedCordonAt = drain.cordon.at;
    return true;
  }
}
