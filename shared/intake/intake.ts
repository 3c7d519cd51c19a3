import { recordedCauses } from '../decide/facts/causes.js';
import { isOurTaint } from '../decide/facts/nodes.js';
import { instanceOf } from '../decide/facts/subject.js';
import {
  admit,
  deathOccurrence,
  isHookTask,
  maintenanceCause,
  newsIn,
  policyOf,
  rebalanceCause,
  spotCause,
} from '../decide/index.js';
import { digest } from '../deployed-names.js';
import { messageOf, WrongCluster } from '../errors.js';
import type { Node } from '../model/cluster.js';
import type { Cause } from '../model/record.js';
import { plainResult, type Result } from '../model/result.js';
import { referenceIfDeleting, referenceTo, type Task } from '../model/task.js';
import { type Hint, LISTED, type Trigger, type TriggerOf } from '../model/trigger.js';
import { guessNodes, locateNodes, soon } from '../observe/locate.js';
import { type Observer, SHARED_FROM } from '../observe/observer.js';
import { isOurs } from '../observe/ownership.js';
import type { Ports } from '../observe/ports.js';
import { isNodeName } from '../observe/pure/nearby.js';
import { regionOf } from '../observe/pure/proof.js';
import { quoted } from '../printable.js';
import { SECOND } from '../time.js';
import { sleep } from '../wait.js';
import { type Admission, foreign, ignored, isTask, taskFor } from './admission.js';
import { Finder } from './finder.js';
import { HookIntake } from './hooks.js';

/** Carries out tasks. The CLI runs them in its own process, and the functions start an execution for each. */
export type Dispatch = (tasks: readonly Task[]) => Promise<Result[]>;

/** For a few seconds after a state-change event, DescribeInstances may still give the earlier state. */
const EC2_LAG = 8 * SECOND;

/** Turns triggers into tasks. It checks each against the cluster and AWS, and writes nothing to the cluster. */
export class Intake {
  private readonly finder: Finder;
  private readonly hooks: HookIntake;

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    /**
     * True in the deployed function. An execution can wait for the cluster to come back, so a task is made even while
     * the cluster is unreachable.
     */
    private readonly outlivesOutage = false,
  ) {
    this.finder = new Finder(ports, observer, outlivesOutage);
    this.hooks = new HookIntake(ports, observer, this.finder);
  }

  /**
   * Checks the triggers and dispatches their tasks. A trigger that cannot be checked fails without stopping the others.
   */
  async handle(triggers: readonly Trigger[], dispatch: Dispatch): Promise<Result[]> {
    const includesCordoned = !this.outlivesOutage || triggers.some((it) => it.kind === 'state' && !it.isDown);
    if (triggers.length < SHARED_FROM) this.observer.focusOn([], { includesCordoned });
    const admissions = await Promise.all(
      triggers.map((trigger) =>
        this.admit(trigger).catch((error: unknown) => {
          if (error instanceof WrongCluster) throw error;
          return plainResult(instanceIn(trigger) ?? 'event', 'failed', messageOf(error));
        }),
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
        return this.hooks.admit(trigger);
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

  private async maintenance(trigger: TriggerOf<'maintenance'>): Promise<Admission> {
    const { instanceId, arn, region } = trigger;
    const task = await this.onNode(instanceId, (node) => maintenanceCause(trigger, digest(arn), node?.bootId));
    const ownRegion = isTask(task) && regionOf(this.observer.find(task).node?.zone);
    return region && ownRegion && region !== ownRegion
      ? ignored(instanceId, `the event is about ${quoted(region)}`)
      : task;
  }

  private async stateChange({ instanceId, at, isDown }: TriggerOf<'state'>): Promise<Admission> {
    const known = this.ports.config.clusterName ? soon(this.finder.instance(instanceId)) : undefined;
    // A start matters only to a node that drainward has taken out of service. That one is cordoned, and so in view.
    const node = await this.finder.nodeOf(instanceId, known, isDown ? locateNodes : guessNodes);
    if (!node && !isDown) return ignored(instanceId, 'drainward has cordoned no node of it');
    if (!node && !(await this.finder.hasLostNode(instanceId))) return foreign(instanceId);
    // It is safe to drop the event, because the sweep finds a dead instance as soon as the cluster is back.
    if (node === 'unreachable') return ignored(instanceId, 'the cluster cannot be reached');
    if (node && !isDown && !node.record && !node.taints.some(isOurTaint))
      return ignored(instanceId, 'drainward has changed nothing on its node');
    let instance = await this.finder.instance(instanceId);
    const isOnItsWay = (): boolean => instance?.state === 'stopping' || instance?.state === 'shutting-down';
    for (const until = Date.now() + EC2_LAG; isDown && isOnItsWay() && Date.now() < until; ) {
      await sleep(SECOND, this.ports.signal);
      instance = await this.finder.instance(instanceId);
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
    const hooked = isHookTask(hint) && instanceId ? await this.hooks.admitLost(instanceId, whole) : undefined;
    if (hooked && isTask(hooked)) return hooked;
    const isLost = !node && hint.cause === 'dead-instance' && instanceId && (await this.finder.hasLostNode(instanceId));
    if (!node && !machine && !isLost) return hooked ?? ignored(targetOf(hint), 'it is not in the cluster');
    const { cause, occurrence } = hint;
    if (node && instanceId && occurrence === LISTED) {
      const news = newsIn(
        await (await ports.aws.scheduledEvents()).list(ports.signal, instanceId),
        node,
        ports.kube.now(),
      );
      // The task goes by the name of the cause as it is recorded, so that both sources lead to one execution.
      const [known] = news ? admit(recordedCauses(node), news).filter((each) => each.event?.id === news.event?.id) : [];
      if (!news || !known) return ignored(node.name, 'EC2 has no news of its maintenance');
      return { ...taskFor(news, instanceId, node), occurrence: known.occurrence, ...whole };
    }
    return { version: 1, cause, occurrence, since: ports.kube.now(), instanceId, node: referenceTo(node), ...whole };
  }

  private async onNode(instanceId: string, causeFor: (node: Node | undefined) => Cause): Promise<Admission> {
    const { ports, observer, finder } = this;
    const node = await finder.nodeOf(instanceId);
    const cause = causeFor(node === 'unreachable' ? undefined : node);
    if (!node)
      return (await this.mayRegister(instanceId, cause)) ? taskFor(cause, instanceId, node) : foreign(instanceId);
    const instance = node === 'unreachable' ? await finder.instance(instanceId) : undefined;
    return (await isOurs(ports, observer, { node, instance })) ? taskFor(cause, instanceId, node) : foreign(instanceId);
  }

  /** A Node that was deleted just before the event may register again, with its pods still running. */
  private async mayRegister(instanceId: string, cause: Cause): Promise<boolean> {
    const instance = policyOf(cause).outlivesNode ? await soon(this.finder.instance(instanceId)) : undefined;
    return instance?.state === 'running' && isOurs(this.ports, this.observer, { node: undefined, instance });
  }
}

function instanceIn(trigger: Trigger): string | undefined {
  if (trigger.kind === 'hint') return trigger.hint.instanceId;
  return trigger.kind === 'ignored' ? undefined : trigger.instanceId;
}

function targetOf({ node, machine, instanceId }: Hint): string {
  return node?.name ?? machine?.name ?? instanceId ?? 'event';
}
