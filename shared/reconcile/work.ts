import { recordedCauses } from '../decide/facts/causes.js';
import { isDead } from '../decide/facts/instances.js';
import { isReportOnly } from '../decide/facts/pause.js';
import { instanceOf } from '../decide/facts/subject.js';
import { followsInstance, isHookTask, ownKindOf, readsMachines, uncompletedHook } from '../decide/index.js';
import { Failure } from '../errors.js';
import { Accountant } from '../history/accountant.js';
import type { Snapshot } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import type { Task } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { needsEveryNode } from '../observe/pure/nearby.js';
import { allInOrder } from '../wait.js';
import { Answers } from './answers.js';
import { type BalancerWatch, balancerWatchOf } from './balancer-watch.js';
import { ConditionKeeper } from './condition-keeper.js';
import { Evictor } from './evictor.js';
import { Gate } from './gate.js';
import { HookKeeper } from './hook-keeper.js';
import { InstanceWatch } from './instance-watch.js';
import { LostNodeKeeper } from './lost-node-keeper.js';
import { MachineWriter } from './machine-writes.js';
import { NodeWriter } from './node-writer.js';
import { ProgressReporter } from './progress-reporter.js';
import { incomingCauses } from './pure/memory.js';
import { ReplacementWatch } from './replacement-watch.js';
import { Rereads } from './rereads.js';
import { Surger } from './surger.js';
import type { TaskContext } from './task-context.js';
import { TaskState } from './task-state.js';
import { Wakeup } from './wakeup.js';

/** The parts that work for one task, and the snapshot of what they know. It decides nothing. */
export class Work implements TaskContext {
  readonly wakeup = new Wakeup();
  readonly state: TaskState;
  readonly rereads: Rereads;
  readonly accountant: Accountant;
  readonly reporter: ProgressReporter;
  readonly answers: Answers;
  readonly hook: HookKeeper;
  readonly instance: InstanceWatch;
  readonly writer: NodeWriter;
  readonly machine: MachineWriter;
  readonly lost: LostNodeKeeper;
  readonly evictor: Evictor;
  readonly surger: Surger;
  readonly balancers: BalancerWatch;
  readonly replacement: ReplacementWatch;
  readonly conditions = new ConditionKeeper(this);

  constructor(
    readonly ports: Ports,
    readonly observer: Observer,
    task: Task,
  ) {
    this.state = new TaskState(observer, task);
    this.rereads = new Rereads(ports, observer);
    this.accountant = new Accountant(ports, task.account);
    this.reporter = new ProgressReporter(ports, this.state, { accountant: this.accountant, hasActed: task.isNew });
    this.answers = new Answers(ports.kube);
    this.hook = new HookKeeper(ports, this.wakeup);
    this.instance = new InstanceWatch(ports, observer, this.wakeup);
    this.writer = new NodeWriter(this);
    this.machine = new MachineWriter(ports, observer, this.reporter);
    this.lost = new LostNodeKeeper(this);
    const gate = new Gate(this, this.writer, this.instance);
    this.evictor = new Evictor(this, gate);
    this.surger = new Surger(this, gate);
    this.balancers = balancerWatchOf(ports, observer);
    this.replacement = new ReplacementWatch(ports, observer);
  }

  /** Reads what the next decision needs from the cluster and AWS, and gives its snapshot. */
  async observe(withContents: boolean): Promise<Snapshot> {
    const { observer, state, rereads } = this;
    this.evictor.throwFailure();
    await observer.load({ withMachines: readsMachines(state.task) });
    const kind = state.task.machine?.kind;
    if (kind && observer.machines.isDenied(kind)) {
      throw new Failure(
        `Missing permission to list the Machines of ${kind}. Add it to machineKinds, and run drainward install.`,
      );
    }
    await rereads.afterFailedWrite(this.snapshot(false));
    this.takeNote();
    await this.lost.look();
    const { node } = state.subject;
    if (node && withContents) await rereads.podsIfInDoubt(node);
    await allInOrder([this.consultAws(), node && withContents && observer.loadContents(node.name)]);
    if (!observer.seesEveryNode && needsEveryNode(this.snapshot(false))) await observer.readEveryNode();
    await this.replacement.look(this.snapshot(false));
    if (node?.mountCount && isDead(this.instance.proof)) await observer.loadRelease();
    if (withContents) await observer.loadForSurges(this.snapshot(false));
    this.wakeup.clear();
    this.takeNote();
    // If the Node has changed meanwhile, start again. Its pods have not been read, so it would seem to be empty.
    return state.subject.node?.uid === node?.uid ? this.snapshot(withContents) : this.observe(withContents);
  }

  /** What is known now. This reads nothing and changes nothing. */
  snapshot(withContents: boolean): Snapshot {
    const { observer } = this;
    const { task, subject } = this.state;
    const { node } = subject;
    const parts = { ...this.answers.soFar, attempts: this.evictor.attempts, asksBudgets: true };
    return observer.snapshot({
      node,
      instanceId: instanceOf(subject) ?? (followsInstance(task) ? task.instanceId : this.lost.lostNode?.instanceId),
      lostNode: this.lost.lostNode,
      machine: readsMachines(task) ? (subject.machine ?? 'none') : undefined,
      isMachineDeleting: observer.machines.listedAt > 0 ? subject.machine?.deletedAt !== undefined : undefined,
      ...this.machine.learnt,
      ...this.replacement.learnt,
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
      mountsRefusal: this.writer.mountsRefusal,
    });
  }

  async keepHook(cause: Cause, instanceId: string): Promise<void> {
    const { task, target } = this.state;
    try {
      await this.hook.keep(cause, instanceId);
    } catch (error) {
      if (!task.hook) {
        if (task.whole || isHookTask(task)) throw error;
        return this.hook.leaveUnknown(cause);
      }
      // Intake has seen this hook open, and trouble in AWS is no reason to leave the pods where they are.
      this.hook.warn(target, error);
      this.hook.assumeOpen(cause);
      await this.hook.keep(cause, instanceId);
    }
  }

  async completeHook(group: string, snapshot: Snapshot | undefined): Promise<void> {
    const instanceId = snapshot?.instanceId ?? this.state.task.instanceId ?? '';
    this.instance.ignoreGroup();
    const wasOpen = await this.hook.complete(group, instanceId);
    this.state.witness({ hasReleased: true });
    const text = `released ${instanceId}: hook ${this.ports.config.hookName} completed with CONTINUE`;
    if (wasOpen) this.reporter.did(snapshot, 'released', text);
  }

  private takeNote(): void {
    this.state.remember();
    const { node } = this.state.subject;
    this.answers.noteNode(node);
    this.writer.forgetIfOverwritten(node);
  }

  /** Keeps the hook alive, and asks EC2 about the instance if that is due. */
  private async consultAws(): Promise<void> {
    const { task } = this.state;
    const snapshot = this.snapshot(false);
    const cause = task.hook ?? uncompletedHook([...recordedCauses(snapshot.node), ...snapshot.incoming]);
    const isUndo = !ownKindOf(task) && !task.whole;
    if (cause && isReportOnly(snapshot.profile)) this.hook.assumeOpen(cause);
    else if (cause && snapshot.instanceId && !isUndo) await this.keepHook(cause, snapshot.instanceId);
    await this.instance.poll(task, this.snapshot(false));
  }
}
