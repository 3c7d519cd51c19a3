import { deathOccurrence } from '../decide/causes/dead-instance.js';
import { hookCause, hookOccurrence, isHook, isHookTask } from '../decide/causes/hook.js';
import { maintenanceCause } from '../decide/causes/maintenance.js';
import { rebalanceCause } from '../decide/causes/rebalance.js';
import { spotCause } from '../decide/causes/spot.js';
import { recordedCauses } from '../decide/causes/states.js';
import { isNodeName } from '../decide/nearby.js';
import { isOurTaint, isSilent } from '../decide/nodes.js';
import { regionOf } from '../decide/proof.js';
import { isReportOnly } from '../decide/safety.js';
import { instanceOf } from '../decide/subjects.js';
import { digest } from '../deployed-names.js';
import { messageOf } from '../errors.js';
import type { Node } from '../model/cluster.js';
import type { Instance } from '../model/instance.js';
import type { Cause } from '../model/record.js';
import { plainResult, type Result } from '../model/result.js';
import { referenceIfDeleting, referenceTo, type Task } from '../model/task.js';
import type { Hint, Trigger, TriggerOf } from '../model/trigger.js';
import { locateNodes } from '../observe/locate.js';
import type { Observer } from '../observe/observer.js';
import { SHARED_FROM } from '../observe/observer.js';
import { isOurs, isTaggedForOthers } from '../observe/ownership.js';
import type { Ports } from '../observe/ports.js';
import { quoted } from '../printable.js';
import { SECOND } from '../time.js';
import { sleep } from '../wait.js';

/** A task, or the reason why there is none. */
export type Admission = Task | Result;

export function isTask(admission: Admission): admission is Task {
  return 'version' in admission;
}

/** Carries out tasks. The CLI runs them in its own process, and the functions start an execution for each. */
export type Dispatch = (tasks: readonly Task[]) => Promise<Result[]>;

/** For a few seconds after a state-change event, DescribeInstances may still give the earlier state. */
const EC2_LAG = 8 * SECOND;

/** Turns triggers into tasks. It checks each against the cluster and AWS, and writes nothing to the cluster. */
export class Intake {
  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    /**
     * True in the deployed function. An execution can wait for the cluster to come back, so a task is made even while
     * the cluster is unreachable.
     */
    private readonly outlivesOutage = false,
  ) {}

  /**
   * Checks the triggers and dispatches their tasks. A trigger that cannot be checked fails without stopping the others.
   */
  async handle(triggers: readonly Trigger[], dispatch: Dispatch): Promise<Result[]> {
    if (triggers.length < SHARED_FROM) this.observer.focusOn([], { includesCordoned: !this.outlivesOutage });
    const admissions = await Promise.all(
      triggers.map((trigger) =>
        this.admit(trigger).catch((error: unknown) =>
          plainResult(instanceIn(trigger) ?? 'event', 'failed', messageOf(error)),
        ),
      ),
    );
    return [
      ...admissions.flatMap((each) => (isTask(each) ? [] : [each])),
      ...(await dispatch(admissions.filter(isTask))),
    ];
  }

  async admit(trigger: Trigger): Promise<Admission> {
    switch (trigger.kind) {
      case 'ignored':
        return ignored('event', trigger.why);
      case 'hint':
        return this.hint(trigger);
      case 'hook':
        return this.hook(trigger);
      case 'state':
        return this.stateChange(trigger);
      case 'spot':
        return this.onNode(trigger.instanceId, () => spotCause(trigger));
      case 'rebalance': {
        const cause = rebalanceCause(trigger, this.ports.config, this.ports.kube.now());
        return typeof cause === 'string'
          ? ignored(trigger.instanceId, cause)
          : this.onNode(trigger.instanceId, () => cause);
      }
      case 'maintenance':
        return this.maintenance(trigger);
    }
  }

  private async hook(
    { instanceId, at, group, hookName }: TriggerOf<'hook'>,
    base: Partial<Task> = {},
  ): Promise<Admission> {
    const { aws, config, kube, signal } = this.ports;
    if (hookName !== config.hookName) return ignored(instanceId, `the hook ${quoted(hookName)} is not drainward's`);
    const lookUp = this.instance(instanceId);
    const [node, instance] = await Promise.all([this.nodeOf(instanceId, lookUp), lookUp.catch(() => undefined)]);
    // Without a Node, only AWS can say whose instance it is, so a failure there must be seen.
    if (!node || node === 'unreachable') await lookUp;
    if (!(await isOurs(this.ports, this.observer, { node, instance, group }))) return this.foreign(instanceId);

    const autoScaling = await aws.autoScaling();
    const [isOpen, hooks] = await Promise.all([
      this.isHookOpen(
        instanceId,
        group,
        isReportOnly(node === 'unreachable' ? config : this.observer.snapshot().profile),
      ),
      autoScaling.hooks(group, signal).catch(() => []),
    ]);
    if (!isOpen) return ignored(instanceId, 'its hook is no longer open');
    const heartbeatTimeout = hooks.find(({ name }) => name === hookName)?.heartbeatTimeout;
    const occurrence = hookOccurrence(instance);
    const hook = hookCause({ group, since: Math.min(at, kube.now()), occurrence, heartbeatTimeout }, config);
    return { ...taskFor(hook, instanceId, node), hook, ...base };
  }

  private async isHookOpen(instanceId: string, group: string, isReadOnly: boolean): Promise<boolean> {
    const { aws, config, signal } = this.ports;
    const autoScaling = await aws.autoScaling();
    const isWaiting = async (): Promise<boolean> =>
      (await autoScaling.memberships([instanceId], signal)).some(({ state }) => state.endsWith(':Wait'));
    if (isReadOnly) return true;
    return autoScaling.heartbeat({ group, instanceId, hookName: config.hookName }, signal).catch(isWaiting);
  }

  private async maintenance(trigger: TriggerOf<'maintenance'>): Promise<Admission> {
    const { instanceId, arn, region } = trigger;
    const task = await this.onNode(instanceId, (node) => maintenanceCause(trigger, digest(arn), node?.bootId));
    const ownRegion = isTask(task) && regionOf(this.observer.find(task).node?.zone);
    return region && ownRegion && region !== ownRegion
      ? ignored(instanceId, `the event is about ${quoted(region)}`)
      : task;
  }

  private async stateChange({ instanceId, at, isDown }: TriggerOf<'state'>): Promise<Admission> {
    // Every instance in the account sends these events, so rule out other clusters' instances by their tags before
    // asking the cluster.
    const { clusterName } = this.ports.config;
    const known = clusterName ? await this.instance(instanceId).catch(() => undefined) : undefined;
    if (isTaggedForOthers(known, clusterName)) return this.foreign(instanceId);
    const node = await this.nodeOf(instanceId, Promise.resolve(known));
    if (!node) return this.foreign(instanceId);
    // It is safe to drop the event, because the sweep finds a dead instance as soon as the cluster is back.
    if (node === 'unreachable') return ignored(instanceId, 'the cluster cannot be reached');
    if (!isDown && !node.record && !node.taints.some(isOurTaint))
      return ignored(instanceId, 'drainward has changed nothing on its node');
    let instance = await this.instance(instanceId);
    const isOnItsWay = (): boolean => instance?.state === 'stopping' || instance?.state === 'shutting-down';
    for (const until = Date.now() + EC2_LAG; isDown && isOnItsWay() && Date.now() < until; ) {
      await sleep(SECOND, this.ports.signal);
      instance = await this.instance(instanceId);
    }
    const occurrence = deathOccurrence(instance?.state, instance);
    return { version: 1, cause: 'dead-instance', occurrence, since: at, instanceId, node: referenceTo(node) };
  }

  /** Anyone who can put events on the bus can send a hint, so it is trusted only to say which node to look at. */
  private async hint({ cluster, hint }: TriggerOf<'hint'>): Promise<Admission> {
    const { observer, ports } = this;
    await observer.load({ withMachines: true });
    const { clusterName } = observer.snapshot().profile;
    if (cluster && clusterName && cluster !== clusterName)
      return ignored('event', `it is for cluster ${quoted(cluster)}`);
    if (hint.node) await observer.include([hint.node.name].filter(isNodeName));
    if (!observer.find(hint).node) await observer.readEveryNode();
    const subject = observer.find(hint);
    const { node, machine } = subject;
    const instanceId = instanceOf(subject) ?? (node || machine ? undefined : hint.instanceId);
    const whole = { whole: true, machine: referenceIfDeleting(machine) };
    const hooked = isHookTask(hint) && instanceId ? await this.lostHook(instanceId, whole) : undefined;
    if (hooked && isTask(hooked)) return hooked;
    if (!node && !machine) return hooked ?? ignored(targetOf(hint), 'it is not in the cluster');
    const { cause, occurrence } = hint;
    return { version: 1, cause, occurrence, since: ports.kube.now(), instanceId, node: referenceTo(node), ...whole };
  }

  private async lostHook(instanceId: string, base: Partial<Task>): Promise<Admission | undefined> {
    const { aws, config, kube, signal } = this.ports;
    const [membership] = await (await aws.autoScaling()).memberships([instanceId], signal);
    if (!membership?.state.endsWith(':Wait')) return undefined;
    const recorded = recordedCauses(this.observer.find({ instanceId }).node).find(isHook);
    const at = recorded && recorded.state !== 'drained' ? recorded.since : kube.now();
    return this.hook({ kind: 'hook', instanceId, at, group: membership.group, hookName: config.hookName }, base);
  }

  private async onNode(instanceId: string, causeFor: (node: Node | undefined) => Cause): Promise<Admission> {
    const node = await this.nodeOf(instanceId);
    const isWorthIt =
      node === 'unreachable'
        ? await isOurs(this.ports, this.observer, { node, instance: await this.instance(instanceId) })
        : node;
    return isWorthIt
      ? taskFor(causeFor(node === 'unreachable' ? undefined : node), instanceId, node)
      : this.foreign(instanceId);
  }

  private async nodeOf(
    instanceId: string,
    known?: Promise<Instance | undefined>,
  ): Promise<Node | 'unreachable' | undefined> {
    const { observer } = this;
    try {
      await observer.load({ withMachines: false });
      await locateNodes(this.ports, observer, [instanceId], known);
      const { node } = observer.find({ instanceId });
      // A running instance with a silent Node may have registered again, under another name.
      if (node && isSilent(node) && (await known?.catch(() => undefined))?.state !== 'terminated')
        await observer.readEveryNode();
      return observer.find({ instanceId }).node;
    } catch (error) {
      if (this.outlivesOutage) return 'unreachable';
      throw error;
    }
  }

  private async instance(id: string): Promise<Instance | undefined> {
    return (await (await this.ports.aws.ec2()).byIds([id], this.ports.signal)).get(id);
  }

  private foreign(instanceId: string): Result {
    return ignored(instanceId, 'it is no node of this cluster');
  }
}

function taskFor(cause: Cause, instanceId: string, node: Node | 'unreachable' | undefined): Task {
  const { kind, occurrence, since } = cause;
  const reference = node === 'unreachable' ? undefined : referenceTo(node);
  return { version: 1, cause: kind, occurrence, since, instanceId, node: reference, incoming: cause };
}

function instanceIn(trigger: Trigger): string | undefined {
  if (trigger.kind === 'hint') return trigger.hint.instanceId;
  return trigger.kind === 'ignored' ? undefined : trigger.instanceId;
}

function targetOf({ node, machine, instanceId }: Hint): string {
  return node?.name ?? machine?.name ?? instanceId ?? 'event';
}

function ignored(target: string, why: string): Result {
  return plainResult(target, 'ignored', why);
}
