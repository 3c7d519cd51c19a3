import { HOUR, SECOND } from '../config/duration.js';
import { hookCause, hookOccurrence } from '../decide/hook.js';
import { isOurTaint } from '../decide/nodes.js';
import { regionOf } from '../decide/proof.js';
import { instanceOf } from '../decide/targets.js';
import { digest } from '../deployed-names.js';
import type { Hint, Signal } from '../events/types.js';
import type { Node } from '../model/cluster.js';
import type { Instance } from '../model/instance.js';
import { type Job, referenceTo } from '../model/job.js';
import type { Cause } from '../model/record.js';
import { plainResult, type Result } from '../model/result.js';
import { isoTime, quoted } from '../text/printable.js';
import { sleep } from '../wait.js';
import type { Observer } from './observer.js';
import { isOurs } from './ownership.js';
import type { Ports } from './ports.js';

type Of<Kind extends Signal['kind']> = Extract<Signal, { kind: Kind }>;

/** A job, or the reason why there is none. */
export type Admission = Job | Result;

export function isJob(admission: Admission): admission is Job {
  return 'version' in admission;
}

/** EC2's events run a little ahead of its answers. */
const EC2_LAG = 8 * SECOND;

/** Turns signals into jobs. It checks each against the cluster and AWS, and writes nothing to the cluster. */
export class Intake {
  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    /** Whether an execution will carry the job through an outage of the cluster. */
    private readonly outlivesOutage = false,
  ) {}

  async admit(signal: Signal): Promise<Admission> {
    switch (signal.kind) {
      case 'ignored':
        return ignored('event', signal.why);
      case 'hint':
        return this.hint(signal);
      case 'hook':
        return this.hook(signal);
      case 'state':
        return this.stateChange(signal);
      case 'spot':
        return this.spot(signal);
      case 'rebalance':
        return this.rebalance(signal);
      case 'maintenance':
        return this.maintenance(signal);
    }
  }

  private async hook({ instanceId, at, group, hookName }: Of<'hook'>, base: Partial<Job> = {}): Promise<Admission> {
    const { aws, config, kube, signal } = this.ports;
    if (hookName !== config.hookName) return ignored(instanceId, `the hook ${quoted(hookName)} is not ours`);
    const lookUp = this.instance(instanceId);
    const [node, instance] = await Promise.all([this.nodeOf(instanceId), lookUp.catch(() => undefined)]);
    // Without a Node, only AWS can say whose instance it is, so a failure there must be seen.
    if (!node || node === 'unreachable') await lookUp;
    if (!(await isOurs(this.ports, this.observer, { node, instance, group }))) return this.foreign(instanceId);

    const autoScaling = await aws.autoScaling();
    const [isOpen, hooks] = await Promise.all([
      this.isHookOpen(instanceId, group, node === 'unreachable' ? config.mode : this.observer.snapshot().profile.mode),
      autoScaling.hooks(group, signal).catch(() => []),
    ]);
    if (!isOpen) return ignored(instanceId, 'its hook is no longer open');
    const heartbeatTimeout = hooks.find(({ name }) => name === hookName)?.heartbeatTimeout;
    const occurrence = hookOccurrence(instance);
    const hook = hookCause({ group, since: Math.min(at, kube.now()), occurrence, heartbeatTimeout }, config);
    return { ...jobFor(hook, instanceId, node), hook, ...base };
  }

  private async isHookOpen(instanceId: string, group: string, mode: string | undefined): Promise<boolean> {
    const { aws, config, signal } = this.ports;
    const autoScaling = await aws.autoScaling();
    const isWaiting = async (): Promise<boolean> =>
      (await autoScaling.memberships([instanceId], signal)).some(({ state }) => state.endsWith(':Wait'));
    if (mode === 'report') return true;
    return autoScaling.heartbeat({ group, instanceId, hookName: config.hookName }, signal).catch(isWaiting);
  }

  private spot({ instanceId, at, deadline, mayRestart }: Of<'spot'>): Promise<Admission> {
    const cause: Cause = { kind: 'spot', occurrence: isoTime(at), state: 'open', since: at, deadline };
    return this.onNode(instanceId, mayRestart ? { ...cause, mayRestart } : cause);
  }

  private async rebalance({ instanceId, at }: Of<'rebalance'>): Promise<Admission> {
    const { config, kube } = this.ports;
    if (config.rebalance === 'ignore') return ignored(instanceId, 'rebalance is set to ignore');
    // It may wait this long for a place. The hold itself counts from the cordon.
    const until = at + Math.max(config.rebalanceHold, HOUR);
    if (kube.now() >= until) return ignored(instanceId, 'the recommendation has lapsed');
    return this.onNode(instanceId, { kind: 'rebalance', occurrence: isoTime(at), state: 'open', since: at, until });
  }

  private async maintenance(signal: Of<'maintenance'>): Promise<Admission> {
    const { instanceId, at, arn, region, start, end, isOver, endsWithReboot } = signal;
    const state = isOver ? 'closed' : 'open';
    const until = end !== undefined && end > start ? end : undefined;
    const cause: Cause = {
      kind: 'maintenance',
      occurrence: digest(arn),
      state,
      since: at,
      deadline: start,
      until,
      endsWithReboot,
    };
    const job = await this.onNode(instanceId, cause);
    const ownRegion = isJob(job) && regionOf(this.observer.find(job).node?.zone);
    return region && ownRegion && region !== ownRegion
      ? ignored(instanceId, `the event is about ${quoted(region)}`)
      : job;
  }

  private async stateChange({ instanceId, at, isDown }: Of<'state'>): Promise<Admission> {
    // Every instance of the account sends these, so the cluster is spared those that its tags rule out.
    const { clusterName } = this.ports.config;
    const tagged = clusterName ? (await this.instance(instanceId).catch(() => undefined))?.clusters : undefined;
    if (clusterName && tagged?.length && !tagged.includes(clusterName)) return this.foreign(instanceId);
    const node = await this.nodeOf(instanceId);
    if (!node) return this.foreign(instanceId);
    // The sweep finds a dead instance as soon as the cluster is back.
    if (node === 'unreachable') return ignored(instanceId, 'the cluster cannot be reached');
    if (!isDown && !node.record && !node.taints.some(isOurTaint))
      return ignored(instanceId, 'its node has nothing of ours');
    let instance = await this.instance(instanceId);
    const isOnItsWay = (): boolean => instance?.state === 'stopping' || instance?.state === 'shutting-down';
    for (const until = Date.now() + EC2_LAG; isDown && isOnItsWay() && Date.now() < until; ) {
      await sleep(SECOND, this.ports.signal);
      instance = await this.instance(instanceId);
    }
    const occurrence = `${instance?.state}-${instance?.launchedAt ?? 0}`;
    return { version: 1, cause: 'dead-instance', occurrence, since: at, instanceId, node: referenceTo(node) };
  }

  /** Anybody who can put events can send one, so all that is taken from it is where to look. */
  private async hint({ cluster, hint }: Of<'hint'>): Promise<Admission> {
    const { observer, ports } = this;
    await observer.load({ withMachines: true });
    const { clusterName } = observer.snapshot().profile;
    if (cluster && clusterName && cluster !== clusterName)
      return ignored('event', `it is for cluster ${quoted(cluster)}`);
    const subject = observer.find(hint);
    const { node, machine } = subject;
    const instanceId = instanceOf(subject) ?? (node || machine ? undefined : hint.instanceId);
    const whole = { whole: true, machine: machine?.deletedAt === undefined ? undefined : referenceTo(machine) };
    const hooked = hint.cause === 'hook' && instanceId ? await this.lostHook(instanceId, whole) : undefined;
    if (hooked && isJob(hooked)) return hooked;
    if (!node && !machine) return hooked ?? ignored(targetOf(hint), 'it is not in the cluster');
    const { cause, occurrence } = hint;
    return { version: 1, cause, occurrence, since: ports.kube.now(), instanceId, node: referenceTo(node), ...whole };
  }

  private async lostHook(instanceId: string, base: Partial<Job>): Promise<Admission | undefined> {
    const { aws, config, kube, signal } = this.ports;
    const [membership] = await (await aws.autoScaling()).memberships([instanceId], signal);
    if (!membership?.state.endsWith(':Wait')) return undefined;
    const recorded = this.observer.find({ instanceId }).node?.record?.causes.find(({ kind }) => kind === 'hook');
    const at = recorded && recorded.state !== 'drained' ? recorded.since : kube.now();
    return this.hook({ kind: 'hook', instanceId, at, group: membership.group, hookName: config.hookName }, base);
  }

  private async onNode(instanceId: string, cause: Cause): Promise<Admission> {
    const node = await this.nodeOf(instanceId);
    const isWorthIt =
      node === 'unreachable'
        ? await isOurs(this.ports, this.observer, { node, instance: await this.instance(instanceId) })
        : node;
    return isWorthIt ? jobFor(cause, instanceId, node) : this.foreign(instanceId);
  }

  private async nodeOf(instanceId: string): Promise<Node | 'unreachable' | undefined> {
    try {
      await this.observer.load({ withMachines: false });
      return this.observer.find({ instanceId }).node;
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

function jobFor(cause: Cause, instanceId: string, node: Node | 'unreachable' | undefined): Job {
  const { kind, occurrence, since } = cause;
  const reference = node === 'unreachable' ? undefined : referenceTo(node);
  return { version: 1, cause: kind, occurrence, since, instanceId, node: reference, incoming: cause };
}

function targetOf({ node, machine, instanceId }: Hint): string {
  return node?.name ?? machine?.name ?? instanceId ?? 'event';
}

function ignored(target: string, why: string): Result {
  return plainResult(target, 'ignored', why);
}
