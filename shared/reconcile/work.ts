import { recordedCauses } from '../decide/facts/causes.js';
import { isDead, isFreshProof } from '../decide/facts/instances.js';
import { afterUpdate } from '../decide/facts/marks.js';
import { SETTLE } from '../decide/facts/nodes.js';
import { activePause, isReportOnly } from '../decide/facts/pause.js';
import { instanceOf, nameOf } from '../decide/facts/subject.js';
import { followsInstance, isHookTask, ownKindOf, readsMachines, uncompletedHook } from '../decide/index.js';
import { Failure, isTransient, retryAfterOf } from '../errors.js';
import { Accountant } from '../history/accountant.js';
import { ApiFailure } from '../kubernetes/answer.js';
import { hasUnboundPods } from '../kubernetes/bindings.js';
import { readClaims } from '../kubernetes/claims.js';
import { clearMounts, deleteNode } from '../kubernetes/nodes.js';
import type { Node } from '../model/cluster.js';
import type { Action, BackgroundAction, NodeUpdate, PodAction, Snapshot } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import { referenceTo, subjectOf, type Task } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { within } from '../wait.js';
import { type BalancerWatch, balancerWatchOf } from './balancer-watch.js';
import { Evictor, type EvictorHost } from './evictor.js';
import { HookKeeper } from './hook-keeper.js';
import { InstanceWatch } from './instance-watch.js';
import { MachineWriter } from './machine-writes.js';
import { NodeWriter } from './node-writer.js';
import { takePlace } from './places.js';
import { ProgressReporter } from './progress-reporter.js';
import { incomingCauses, remember, vouchedBy } from './pure/memory.js';
import { Surger } from './surger.js';

/** Builds the snapshots for one task, and carries out its actions. It decides nothing. */
export class Work {
  readonly reporter: ProgressReporter;
  readonly accountant: Accountant;
  readonly evictor: Evictor;
  readonly surger: Surger;
  readonly balancers: BalancerWatch;
  readonly hook: HookKeeper;
  readonly instance: InstanceWatch;
  readonly machine: MachineWriter;
  readonly seen = { hadWork: false, hasReleased: false, hasRestored: false, hasDeletedNode: false, hadHook: false };
  /** Set when a 409 has shown that the list of pods may be wrong. */
  mustRelist = false;
  /**
   * Set after a write has failed. The next decision comes no sooner than this, and reads the pause and the Node again
   * first.
   */
  lookAgainAt: number | undefined;
  /** True while the hook is being completed, so that the runner can tell that failure from a failure of the drain. */
  isCompletingHook = false;
  private readonly volumesByClaim = new Map<string, string | undefined>();
  private readonly writer: NodeWriter;
  private bindings = { askedAt: 0, mayBeInFlight: true };
  private cordonSeenAt: number | undefined;
  private mountsRefusal: string | undefined;

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    public task: Task,
    onChange: () => void,
  ) {
    this.accountant = new Accountant(ports, task.account);
    this.reporter = new ProgressReporter(
      ports,
      () => this.target,
      (kind) => this.accountant.did(kind),
    );
    this.reporter.hasActed = task.isNew === true;
    this.machine = new MachineWriter(ports, observer, this.reporter);
    this.hook = new HookKeeper(ports, onChange);
    this.instance = new InstanceWatch(ports, observer, onChange);
    this.writer = new NodeWriter(ports, observer, {
      onWritten: (update, node, snapshot) => this.noteWritten(update, node, snapshot),
      onFailure: () => {
        this.lookAgainAt = 0;
        onChange();
      },
    });
    const host: EvictorHost = {
      beforeSending: (action, isRepeat) => this.accountant.before(action, observer.budgets.items, isRepeat),
      isHalted: (action) => this.isHalted(action),
      onReply: (action, reply) => {
        this.accountant.after(action, observer.budgets.items, reply);
        if (reply?.kind === 'accepted' && reply.since === reply.at) this.reporter.asked(action);
        if (reply) ports.replied?.(action, reply);
        if (reply?.kind === 'conflict') this.mustRelist = true;
        onChange();
      },
    };
    this.evictor = new Evictor(ports, host, task.refusals);
    this.balancers = balancerWatchOf(ports, observer);
    this.surger = new Surger(ports, observer, {
      isHalted: () => this.isHalted(),
      onWritten: (action) => this.reporter.surged(action),
      onDoubt: () => {
        this.mustRelist = true;
        this.lookAgainAt ??= 0;
      },
    });
  }

  get target(): string {
    return (this.task.node ? '' : nameOf(this.observer.find(this.task))) || subjectOf(this.task);
  }

  snapshot(withContents: boolean): Snapshot {
    const { observer, volumesByClaim } = this;
    const subject = observer.find(this.task);
    const node = subject.node && vouchedBy(this.task, subject.node);
    this.task = remember(this.task, observer.snapshot({ node }));
    const { task } = this;
    const kind = task.machine?.kind;
    if (kind && observer.machines.isDenied(kind)) {
      throw new Failure(
        `Missing permission to list the Machines of ${kind}. Add it to machineKinds, and run drainward install.`,
      );
    }
    this.cordonSeenAt = node?.isCordoned ? (this.cordonSeenAt ?? this.ports.kube.now()) : undefined;
    const bindings = { ...this.bindings, cordonSeenAt: this.cordonSeenAt };
    const parts = { volumesByClaim, attempts: this.evictor.attempts, bindings, asksBudgets: true };
    return observer.snapshot({
      node,
      instanceId: instanceOf(subject) ?? (followsInstance(task) ? task.instanceId : undefined),
      machine: readsMachines(task) ? (subject.machine ?? 'none') : undefined,
      isMachineDeleting: observer.machines.listedAt > 0 ? subject.machine?.deletedAt !== undefined : undefined,
      machineRefusal: this.machine.refusal,
      cannotHoldNode: this.machine.cannotHoldNode,
      contents: node && withContents ? observer.contents(node.name, parts) : undefined,
      proof: this.instance.proof,
      hook: this.hook.state,
      lifecycleState: this.instance.lifecycleState,
      incoming: incomingCauses(task, { node, hook: this.hook.state }),
      unwritten: this.writer.unwrittenFor(node),
      nodeLostAt: task.nodeLostAt,
      resumedAt: task.resumedAt,
      balancerPoll: this.balancers.poll,
      stopRefusal: this.instance.stopRefusal,
      mountsRefusal: this.mountsRefusal,
    });
  }

  /** Keeps the hook alive, and asks EC2 about the instance if that is due. */
  async consultAws(): Promise<void> {
    const snapshot = this.snapshot(false);
    const cause = this.task.hook ?? uncompletedHook([...recordedCauses(snapshot.node), ...snapshot.incoming]);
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
    this.isCompletingHook = true;
    const wasOpen = await this.hook.complete(group, instanceId);
    this.isCompletingHook = false;
    this.seen.hasReleased = true;
    const text = `released ${instanceId}: hook ${this.ports.config.hookName} completed with CONTINUE`;
    if (wasOpen) this.reporter.did(snapshot, 'released', text);
  }

  async perform(action: Exclude<Action, BackgroundAction>, snapshot: Snapshot): Promise<void> {
    try {
      const needsPlace = 'needsPlace' in action && action.needsPlace;
      if (needsPlace && !(snapshot.node && (await takePlace(this.ports, this.observer, snapshot.node)))) return;
      await this.carryOut(action, snapshot);
    } catch (error) {
      this.lookAgainAt = Date.now() + retryAfterOf(error);
      throw error;
    }
  }

  private async carryOut(action: Exclude<Action, BackgroundAction>, snapshot: Snapshot): Promise<void> {
    const { kube, aws, signal } = this.ports;
    const { reporter, observer } = this;
    switch (action.kind) {
      case 'update-node':
        return this.writer.write(action, snapshot);
      case 'read-claims':
        for (const [claim, volume] of await readClaims(kube, action.claims)) this.volumesByClaim.set(claim, volume);
        return;
      case 'check-instance':
        return this.instance.check(snapshot);
      case 'check-bindings':
        // Without an answer, the drain only waits a little longer.
        this.bindings = {
          askedAt: kube.now(),
          mayBeInFlight: (await within(SETTLE / 2, hasUnboundPods(kube)).catch(() => true)) ?? true,
        };
        return;
      case 'clear-mounts':
        return this.clearMounts(action.node, snapshot);
      case 'complete-hook':
        return this.completeHook(action.group, snapshot);
      case 'delete-node':
        await deleteNode(kube, action.node);
        // A finalizer keeps the Node after its deletion, so it is read again for the next decision.
        if (action.node.finalizers.length > 0) await observer.reread(action.node);
        else observer.nodes.remove(action.node);
        this.seen.hasDeletedNode = true;
        return reporter.did(snapshot, 'node-deleted', `deleted node/${action.node.name}: its instance is terminated`);
      case 'update-machine':
      case 'add-hook':
      case 'remove-hook':
      case 'remove-finalizer':
        return this.machine.write(action, snapshot);
      case 'add-node-finalizer':
      case 'remove-node-finalizer':
        return this.machine.writeFinalizer(action);
      case 'stop':
        if (!(await this.instance.stop(action.instanceId))) return;
        return reporter.did(
          snapshot,
          'stopped',
          `told EC2 to stop ${action.instanceId}, because its kubelet is silent`,
        );
      case 'terminate':
        await (await aws.ec2()).terminate(action.instanceId, signal);
        this.instance.noteTermination();
        return reporter.did(snapshot, 'terminated', `terminated ${action.instanceId}`);
    }
  }

  private async clearMounts(node: Node, snapshot: Snapshot): Promise<void> {
    try {
      const written = await clearMounts(this.ports.kube, node);
      if (!written) return await this.observer.reread(node);
      this.observer.nodes.put(written);
      this.reporter.did(
        snapshot,
        'unmounted',
        `marked the volumes of node/${node.name} as unmounted: its instance is ${snapshot.proof?.state}`,
      );
    } catch (error) {
      const isRefusal = error instanceof ApiFailure && (error.isFromAdmission || error.status === 403);
      if (!isRefusal || isTransient(error)) throw error;
      this.mountsRefusal = error.isFromAdmission
        ? error.said
        : 'this release of Kubernetes needs the right to patch nodes/status, which drainward install grants';
    }
  }

  private noteWritten(update: NodeUpdate, node: Node, snapshot: Snapshot): void {
    const hadCordon = update.node.record?.cordon !== undefined;
    const isNew =
      this.task.isNew || this.task.incoming !== undefined || (!hadCordon && node.record?.cordon !== undefined);
    // Remember the causes as they were written, because the seal may be missing, or the Node deleted, by the next snapshot.
    this.task = remember(
      { ...this.task, node: referenceTo(node), incoming: undefined, isNew },
      { ...snapshot, node: afterUpdate(update) },
    );
    this.seen.hasRestored = (hadCordon && !node.record?.cordon) || update.outOfService === false;
    this.accountant.look(this.task, { ...snapshot, node });
    this.reporter.updated(snapshot, update);
  }

  private isHalted(action?: PodAction): boolean {
    const { node, state, proof, now, unwritten } = this.snapshot(false);
    const hasLostProof =
      action?.kind === 'delete' && action.why === 'dead-instance' && !(isDead(proof) && isFreshProof(proof, now));
    return (
      hasLostProof || !(unwritten?.update.record ?? node?.record)?.cordon || activePause({ state, node }) !== undefined
    );
  }
}
