import { hasCode } from '../aws/calls.js';
import { isDeath, isHook, recordedCauses } from '../decide/facts/causes.js';
import { kindOf } from '../decide/facts/machine-kinds.js';
import { isSilent } from '../decide/facts/nodes.js';
import { placesOf } from '../decide/facts/subject.js';
import { mayBeFenced } from '../decide/index.js';
import { Failure, messageOf } from '../errors.js';
import { machineOf, type Snapshot } from '../model/decision.js';
import type { InstanceProof } from '../model/instance.js';
import type { Task } from '../model/task.js';
import { noteHiddenInstances } from '../observe/hidden-instances.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { type Evidence, proofOf } from '../observe/pure/proof.js';
import { withStorage } from '../observe/storage.js';
import { shortened } from '../printable.js';
import { SECOND } from '../time.js';
import { within } from '../wait.js';
import { instanceCheckFor, isDeadlineNear } from './pure/instance-checks.js';
import type { Wakeup } from './wakeup.js';

/** A drain that can do without EC2's answer waits only this long for it. The answer is used when it comes. */
const USUAL_WAIT = 8 * SECOND;
/** The same near a deadline, and for a hook, which no answer of EC2's calls off. */
const HURRIED_WAIT = 2 * SECOND;

/** What AWS says about one task's instance, asked no more often than the task needs. */
export class InstanceWatch {
  proof: InstanceProof | undefined;
  lifecycleState: string | undefined;
  /** When to poll again, if at all. */
  nextAt: number | undefined;
  stopRefusal: string | undefined;
  private askedAt = Number.NEGATIVE_INFINITY;
  private hasAskedGroup = false;

  private isAsking = false;

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    private readonly wakeup?: Wakeup,
  ) {}

  async poll(task: Task, snapshot: Snapshot): Promise<void> {
    const check = instanceCheckFor(task, snapshot);
    const death = recordedCauses(snapshot.node).find(isDeath);
    // Another runner has found the instance down since our last answer, so that answer is out of date.
    if (this.proof?.state === 'running' && death && this.proof.checkedAt < death.since) this.forget();
    if (check && !this.isAsking && snapshot.now >= this.askedAt + check.every) {
      const answer = this.check(snapshot).catch((error: unknown) => {
        if (!check.isRequired) return;
        this.forget();
        throw error;
      });
      const wait = task.hook || isDeadlineNear(snapshot) ? HURRIED_WAIT : USUAL_WAIT;
      await (check.isRequired ? answer : within(wait, answer.then(this.wakeup?.ring)));
    }
    this.nextAt = check && !this.isAsking ? this.askedAt + check.every : undefined;
    if (check) await this.askGroup(snapshot);
  }

  async check(snapshot: Snapshot): Promise<void> {
    const { kube } = this.ports;
    this.proof = undefined;
    this.isAsking = true;
    try {
      const { id, ...answer } = await this.describe(snapshot);
      const [{ node }, { nodes, state }] = [snapshot, this.observer.snapshot()];
      const proof = proofOf(id, { now: kube.now(), node, machine: machineOf(snapshot), nodes, state, ...answer });
      // If this fails, a fence waits and says why. The other causes can still use the proof.
      this.proof = await withStorage(this.ports, { ...snapshot, proof }).catch(() => proof);
    } finally {
      this.isAsking = false;
      this.askedAt = kube.now();
    }
  }

  async terminate(instanceId: string): Promise<void> {
    await (await this.ports.aws.ec2()).terminate(instanceId, this.ports.signal);
    // EC2 may say `running` for a moment more, which must not cause a second call.
    this.proof = this.proof && { ...this.proof, state: 'shutting-down' };
    this.askedAt = this.ports.kube.now();
  }

  /**
   * Says whether EC2 has accepted the stop. It refuses for a one-time Spot instance, and for one with stop protection.
   */
  async stop(instanceId: string): Promise<boolean> {
    try {
      await (await this.ports.aws.ec2()).stop(instanceId, this.ports.signal);
    } catch (error) {
      // The call may have taken effect, or the instance may have changed its state by itself.
      this.forget();
      if (hasCode(error, 'IncorrectInstanceState')) throw new Failure(messageOf(error), true, { cause: error });
      if (!hasCode(error, 'UnsupportedOperation') && !hasCode(error, 'OperationNotPermitted')) throw error;
      this.stopRefusal = shortened(messageOf(error), 300);
      return false;
    }
    this.proof = this.proof && { ...this.proof, state: 'stopping' };
    this.askedAt = this.ports.kube.now();
    return true;
  }

  private forget(): void {
    this.proof = undefined;
    this.askedAt = Number.NEGATIVE_INFINITY;
  }

  private async describe(snapshot: Snapshot): Promise<{ id?: string } & Pick<Evidence, 'instances' | 'unread'>> {
    const { signal } = this.ports;
    const ec2 = await this.ports.aws.ec2();
    const machine = machineOf(snapshot);
    const clusterName = snapshot.profile.clusterName ?? machine?.clusterName;
    let id = snapshot.instanceId;
    if (id === undefined) {
      if (!machine || !clusterName || !kindOf(machine).namesItsInstance) return { instances: new Map() };
      const named = await ec2.ofMachine(machine.name, clusterName, signal);
      id = (named.find(({ state }) => state !== 'terminated') ?? named[0])?.id;
    }
    // A fence must know which of the other silent nodes are merely stopped.
    const mayFence = mayBeFenced({
      ...snapshot,
      proof: { checkedAt: snapshot.now, state: 'running', isHibernating: false },
    });
    if (mayFence) await this.observer.readEveryNode();
    const silent = mayFence ? this.observer.nodes.items.filter(isSilent).flatMap((node) => node.instanceId ?? []) : [];
    const own = await ec2.byIds(id ? [...silent, id] : [], signal);
    if (id && (own.get(id)?.state ?? 'stopped') !== 'stopped') return { id, instances: own };
    // Ask about every node's instance, to see whether the cluster is hibernating and whether this is the right account.
    // Ours comes last, so that its answer is the freshest.
    await this.observer.readEveryNode();
    const nodes = this.observer.nodes.items;
    const others = placesOf(nodes.map((node) => ({ node }))).filter((other) => other.id !== id);
    const zone = snapshot.node?.zone ?? machine?.zone;
    const { instances, unread, failure } = await ec2.byZone(id ? [...others, { id, zone }] : others, signal);
    if (id ? unread.has(id) : failure) throw failure;
    // The next sweep does the same if this fails.
    await noteHiddenInstances(this.ports, this.observer, { nodes, instances, unread }).catch(() => {});
    return { id, instances, unread };
  }

  /** An instance from a warm pool comes back into service, and its Node must then be uncordoned. */
  private async askGroup({ node, instanceId, hook }: Snapshot): Promise<void> {
    const cause = recordedCauses(node).find(isHook);
    if (this.hasAskedGroup || !cause || !instanceId || hook === 'open') return;
    this.hasAskedGroup = true;
    const autoScaling = await this.ports.aws.autoScaling();
    const found = await autoScaling.memberships([instanceId], this.ports.signal).catch(() => []);
    this.lifecycleState = found[0]?.state;
  }

  /** Stops `askGroup` from asking. Just after we complete the hook, the group's answer may be out of date. */
  ignoreGroup(): void {
    this.hasAskedGroup = true;
  }
}
