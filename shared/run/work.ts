import { isFreshProof } from '../decide/dead.js';
import { isDead } from '../decide/proof.js';
import { instanceOf, nameOf } from '../decide/targets.js';
import { deleteNode, updateNode } from '../kubernetes/nodes.js';
import type { Machine } from '../model/cluster.js';
import type { Action, NodeUpdate, PodAction, Snapshot } from '../model/decision.js';
import { type Job, referenceTo, subjectOf } from '../model/job.js';
import type { Cause } from '../model/record.js';
import { removeMachineFinalizer, updateMachine } from '../openshift/machines.js';
import { readClaims } from './claims.js';
import { HookKeeper } from './hook-keeper.js';
import { InstanceWatch } from './instance-watch.js';
import { Narrator } from './narrator.js';
import type { Observer } from './observer.js';
import { takePlace } from './places.js';
import { PodAsker } from './pod-asker.js';
import type { Ports } from './ports.js';

/** One job's eyes and hands: it builds snapshots and carries out actions. It decides nothing. */
export class Work {
  readonly narrator: Narrator;
  readonly asker: PodAsker;
  readonly hook: HookKeeper;
  readonly instance: InstanceWatch;
  readonly seen = { hadWork: false, hasReleased: false, hasRestored: false, hasDeletedNode: false };
  /** Set when a 409 has shown that the list of pods may be wrong. */
  mustRelist = false;
  private readonly volumesByClaim = new Map<string, string | undefined>();
  private placeRefusedAt: number | undefined;

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    public job: Job,
    onChange: () => void,
  ) {
    this.narrator = new Narrator(ports, () => this.target);
    this.narrator.hasActed = job.isNew === true;
    this.hook = new HookKeeper(ports, onChange);
    this.instance = new InstanceWatch(ports);
    this.asker = new PodAsker(ports, {
      isHalted: (action) => this.isHalted(action),
      onAnswer: (action, attempt) => {
        if (attempt?.kind === 'accepted') this.narrator.asked(action);
        if (attempt?.kind === 'retry') this.mustRelist = true;
        onChange();
      },
    });
  }

  get target(): string {
    return (this.job.node ? '' : nameOf(this.observer.find(this.job))) || subjectOf(this.job);
  }

  /** A manual drain must not go on to finish a Machine, so it does not look at one. */
  get looksAtMachines(): boolean {
    const { whole, cause } = this.job;
    return whole === true || cause === 'autoscaler' || cause === 'stuck-machine';
  }

  snapshot(withWorkload: boolean): Snapshot {
    const { job, observer, volumesByClaim, placeRefusedAt } = this;
    const subject = observer.find(job);
    const { node } = subject;
    const knowsHook = node?.record?.causes.some(({ kind }) => kind === 'hook');
    const incoming = [job.incoming, knowsHook || this.hook.state === 'closed' ? undefined : job.hook];
    const parts = { volumesByClaim, attempts: this.asker.attempts, asksBudgets: job.isNew === true };
    return observer.snapshot({
      node,
      instanceId: instanceOf(subject) ?? (job.cause === 'hook' ? job.instanceId : undefined),
      machine: this.looksAtMachines ? (subject.machine ?? 'none') : undefined,
      workload: node && withWorkload ? observer.workload(node.name, parts) : undefined,
      proof: this.instance.proof,
      hook: this.hook.state,
      lifecycleState: this.instance.lifecycleState,
      incoming: incoming.filter((cause) => cause !== undefined),
      placeRefusedAt,
    });
  }

  /** Brings what AWS has to say up to date. */
  async consultAws(): Promise<void> {
    const snapshot = this.snapshot(false);
    const recorded = snapshot.node?.record?.causes.find(
      ({ kind, state }) => kind === 'hook' && ['open', 'undone'].includes(state),
    );
    const cause = this.job.hook ?? recorded;
    const isUndo = this.job.cause === 'review' && !this.job.whole;
    if (cause && snapshot.profile.mode === 'report') this.hook.assumeOpen(cause);
    else if (cause && snapshot.instanceId && !isUndo) await this.keepHook(cause, snapshot.instanceId);
    await this.instance.poll(this.job, this.snapshot(false));
  }

  async keepHook(cause: Cause, instanceId: string): Promise<void> {
    try {
      await this.hook.keep(cause, instanceId);
    } catch (error) {
      if (!this.job.hook) {
        if (this.job.whole || this.job.cause === 'hook') throw error;
        return this.hook.leaveUnknown(cause);
      }
      // Intake has seen this hook open, and trouble in AWS is no reason to leave the pods where they are.
      this.hook.warn(this.target, error);
      this.hook.assumeOpen(cause);
      await this.hook.keep(cause, instanceId);
    }
  }

  async completeHook(group: string, snapshot: Snapshot | undefined): Promise<void> {
    const instanceId = snapshot?.instanceId ?? this.job.instanceId ?? '';
    this.instance.ignoreGroup();
    const wasOpen = await this.hook.complete(group, instanceId);
    this.seen.hasReleased = true;
    const text = `released ${instanceId}: hook ${this.ports.config.hookName} completed with CONTINUE`;
    if (wasOpen) this.narrator.did(snapshot, 'released', text);
  }

  async perform(action: Exclude<Action, PodAction>, snapshot: Snapshot): Promise<void> {
    const { kube, aws, signal } = this.ports;
    const { narrator, observer } = this;
    switch (action.kind) {
      case 'update-node':
        return this.update(action, snapshot);
      case 'read-claims':
        for (const [claim, volume] of await readClaims(kube, action.claims)) this.volumesByClaim.set(claim, volume);
        return;
      case 'check-instance':
        return this.instance.check(snapshot);
      case 'complete-hook':
        return this.completeHook(action.group, snapshot);
      case 'delete-node':
        await deleteNode(kube, action.node);
        observer.nodes.remove(action.node);
        this.seen.hasDeletedNode = true;
        return narrator.did(snapshot, 'node-deleted', `deleted node/${action.node.name}: its instance is terminated`);
      case 'update-machine':
        if (!(await this.store(updateMachine(kube, action.machine, action.record, action.skipDrain)))) return;
        return narrator.did(
          snapshot,
          'handed-over',
          `handed machine/${action.machine.name} to its controller, past its drain`,
        );
      case 'terminate':
        await (await aws.ec2()).terminate(action.instanceId, signal);
        this.instance.noteTermination();
        return narrator.did(snapshot, 'terminated', `terminated ${action.instanceId}`);
      case 'remove-finalizer':
        if (!(await this.store(removeMachineFinalizer(kube, action.machine)))) return;
        narrator.did(
          snapshot,
          'finalizer-removed',
          `removed the machine controller's finalizer from machine/${action.machine.name}`,
        );
        return observer.machines.refresh();
    }
  }

  private async store(write: Promise<Machine | undefined>): Promise<boolean> {
    const machine = await write;
    if (machine) this.observer.machines.put(machine);
    else await this.observer.machines.refresh();
    return machine !== undefined;
  }

  private async update(update: NodeUpdate, snapshot: Snapshot): Promise<void> {
    const { ports, observer } = this;
    const place = update.needsPlace ? await takePlace(ports, observer, update.node) : 'taken';
    if (place === 'full') this.placeRefusedAt = ports.kube.now();
    if (place !== 'taken') return;
    const node = await updateNode(ports.kube, update);
    if (!node) return observer.reread(update.node);
    observer.nodes.put(node);
    const hadCordon = update.node.record?.cordon !== undefined;
    const isNew =
      this.job.isNew || this.job.incoming !== undefined || (!hadCordon && node.record?.cordon !== undefined);
    this.job = { ...this.job, node: referenceTo(node), incoming: undefined, isNew };
    this.seen.hasRestored = (hadCordon && !node.record?.cordon) || update.outOfService === false;
    this.narrator.updated(snapshot, update);
  }

  private isHalted(action: PodAction): boolean {
    const { node, state, proof, now } = this.snapshot(false);
    const hasLostProof =
      action.kind === 'delete' && action.why === 'dead-instance' && !(isDead(proof) && isFreshProof(proof, now));
    return hasLostProof || !node?.record?.cordon || node.pausedAt !== undefined || state?.pausedAt !== undefined;
  }
}
