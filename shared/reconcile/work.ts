import { isHook, isHookTask, uncompletedHook } from '../decide/causes/hook.js';
import { ownKindOf, readsMachines } from '../decide/causes/index.js';
import { recordedCauses } from '../decide/causes/states.js';
import { isDead, isFreshProof } from '../decide/proof.js';
import { brakeOn, isReportOnly } from '../decide/safety.js';
import { instanceOf, nameOf } from '../decide/targets.js';
import { readClaims } from '../kubernetes/claims.js';
import { deleteNode, updateNode } from '../kubernetes/nodes.js';
import type { Action, NodeUpdate, PodAction, Snapshot } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import { referenceTo, subjectOf, type Task } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { Evictor } from './evictor.js';
import { HookKeeper } from './hook-keeper.js';
import { InstanceWatch } from './instance-watch.js';
import { writeMachine } from './machine-writes.js';
import { takePlace } from './places.js';
import { ProgressReporter } from './progress-reporter.js';

/** One task's eyes and hands: it builds snapshots and carries out actions. It decides nothing. */
export class Work {
  readonly reporter: ProgressReporter;
  readonly evictor: Evictor;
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
    public task: Task,
    onChange: () => void,
  ) {
    this.reporter = new ProgressReporter(ports, () => this.target);
    this.reporter.hasActed = task.isNew === true;
    this.hook = new HookKeeper(ports, onChange);
    this.instance = new InstanceWatch(ports);
    this.evictor = new Evictor(ports, {
      isHalted: (action) => this.isHalted(action),
      onAnswer: (action, attempt) => {
        if (attempt?.kind === 'accepted') this.reporter.asked(action);
        if (attempt?.kind === 'retry') this.mustRelist = true;
        onChange();
      },
    });
  }

  get target(): string {
    return (this.task.node ? '' : nameOf(this.observer.find(this.task))) || subjectOf(this.task);
  }

  snapshot(withContents: boolean): Snapshot {
    const { task, observer, volumesByClaim, placeRefusedAt } = this;
    const subject = observer.find(task);
    const { node } = subject;
    const knowsHook = recordedCauses(node).some(isHook);
    const incoming = [task.incoming, knowsHook || this.hook.state === 'closed' ? undefined : task.hook];
    const parts = { volumesByClaim, attempts: this.evictor.attempts, asksBudgets: task.isNew === true };
    return observer.snapshot({
      node,
      instanceId: instanceOf(subject) ?? (isHookTask(task) ? task.instanceId : undefined),
      machine: readsMachines(task) ? (subject.machine ?? 'none') : undefined,
      contents: node && withContents ? observer.contents(node.name, parts) : undefined,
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
    const cause = this.task.hook ?? uncompletedHook(recordedCauses(snapshot.node));
    const isUndo = !ownKindOf(this.task) && !this.task.whole;
    if (cause && isReportOnly(snapshot.profile)) this.hook.assumeOpen(cause);
    else if (cause && snapshot.instanceId && !isUndo) await this.keepHook(cause, snapshot.instanceId);
    await this.instance.poll(this.task, this.snapshot(false));
  }

  async keepHook(cause: Cause, instanceId: string): Promise<void> {
    try {
      await this.hook.keep(cause, instanceId);
    } catch (error) {
      if (!this.task.hook) {
        if (this.task.whole || isHookTask(this.task)) throw error;
        return this.hook.leaveUnknown(cause);
      }
      // Intake has seen this hook open, and trouble in AWS is no reason to leave the pods where they are.
      this.hook.warn(this.target, error);
      this.hook.assumeOpen(cause);
      await this.hook.keep(cause, instanceId);
    }
  }

  async completeHook(group: string, snapshot: Snapshot | undefined): Promise<void> {
    const instanceId = snapshot?.instanceId ?? this.task.instanceId ?? '';
    this.instance.ignoreGroup();
    const wasOpen = await this.hook.complete(group, instanceId);
    this.seen.hasReleased = true;
    const text = `released ${instanceId}: hook ${this.ports.config.hookName} completed with CONTINUE`;
    if (wasOpen) this.reporter.did(snapshot, 'released', text);
  }

  async perform(action: Exclude<Action, PodAction>, snapshot: Snapshot): Promise<void> {
    const { kube, aws, signal } = this.ports;
    const { reporter, observer } = this;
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
        return reporter.did(snapshot, 'node-deleted', `deleted node/${action.node.name}: its instance is terminated`);
      case 'update-machine':
        if (!(await writeMachine(this.ports, observer, action))) return;
        return reporter.did(
          snapshot,
          'handed-over',
          `handed machine/${action.machine.name} to its controller, past its drain`,
        );
      case 'terminate':
        await (await aws.ec2()).terminate(action.instanceId, signal);
        this.instance.noteTermination();
        return reporter.did(snapshot, 'terminated', `terminated ${action.instanceId}`);
      case 'remove-finalizer':
        if (!(await writeMachine(this.ports, observer, action))) return;
        reporter.did(
          snapshot,
          'finalizer-removed',
          `removed the machine controller's finalizer from machine/${action.machine.name}`,
        );
        return observer.machines.refresh();
    }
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
      this.task.isNew || this.task.incoming !== undefined || (!hadCordon && node.record?.cordon !== undefined);
    this.task = { ...this.task, node: referenceTo(node), incoming: undefined, isNew };
    this.seen.hasRestored = (hadCordon && !node.record?.cordon) || update.outOfService === false;
    this.reporter.updated(snapshot, update);
  }

  private isHalted(action: PodAction): boolean {
    const { node, state, proof, now } = this.snapshot(false);
    const hasLostProof =
      action.kind === 'delete' && action.why === 'dead-instance' && !(isDead(proof) && isFreshProof(proof, now));
    return hasLostProof || !node?.record?.cordon || brakeOn({ state, node }) !== undefined;
  }
}
