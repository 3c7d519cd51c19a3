import { isHook, recordedCauses } from '../decide/facts/causes.js';
import { isReportOnly } from '../decide/facts/pause.js';
import { hookCause, hookOccurrence, isLeaving } from '../decide/index.js';
import type { Membership } from '../model/instance.js';
import { hasPowers } from '../model/powers.js';
import type { Task } from '../model/task.js';
import type { TriggerOf } from '../model/trigger.js';
import { soon } from '../observe/locate.js';
import type { Observer } from '../observe/observer.js';
import { isOurs } from '../observe/ownership.js';
import type { Ports } from '../observe/ports.js';
import { quoted } from '../printable.js';
import { SECOND } from '../time.js';
import { type Admission, foreign, ignored, taskFor } from './admission.js';
import type { Finder } from './finder.js';

/**
 * A lost hook is taken to have waited this long for a missing Node already. That also lets the rest of the wait fit in
 * the minute of `drainward sweep`, whose next run would begin it again.
 */
const FOUND_AFTER = 15 * SECOND;

/** For a known Node, EC2 only tells one hook of its instance from the next. The drain can do without that. */
const EC2_WITHIN = 6 * SECOND;

/** Makes a task of a lifecycle hook, once Auto Scaling has confirmed that it is ours and still open. */
export class HookIntake {
  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    private readonly finder: Finder,
  ) {}

  async admit({ instanceId, at, group, hookName }: TriggerOf<'hook'>, base: Partial<Task> = {}): Promise<Admission> {
    const { aws, config, kube, signal } = this.ports;
    if (hookName !== config.hookName) return ignored(instanceId, `the hook ${quoted(hookName)} is not drainward's`);
    const lookUp = this.finder.instance(instanceId);
    const early = soon(lookUp, EC2_WITHIN);
    const node = await this.finder.nodeOf(instanceId, early);
    // Without a Node, only AWS can say whose instance it is, so a failure there must be seen.
    const instance = await (!node || node === 'unreachable' ? lookUp : early);
    if (!(await isOurs(this.ports, this.observer, { node, instance, group }))) return foreign(instanceId);

    const autoScaling = await aws.autoScaling();
    // Asking whether the hook is open sends a heartbeat, which is a write.
    const isReadOnly = isReportOnly(node === 'unreachable' ? config : this.observer.snapshot().profile);
    const [isOpen, hooks] = await Promise.all([
      isReadOnly || this.isOpen(instanceId, group),
      autoScaling.hooks(group, signal).catch(() => []),
    ]);
    if (!isOpen) return ignored(instanceId, 'its hook is no longer open');
    const heartbeatTimeout = hooks?.find(({ name }) => name === hookName)?.heartbeatTimeout;
    const occurrence = hookOccurrence(instance);
    const hook = hookCause({ group, since: Math.min(at, kube.now()), occurrence, heartbeatTimeout }, config);
    return { ...taskFor(hook, instanceId, node), hook, ...base };
  }

  /** For an instance that waits on a hook whose event never came, or whose execution has died. */
  async admitLost(instanceId: string, base: Partial<Task>): Promise<Admission | undefined> {
    const { config, kube } = this.ports;
    const membership = await this.membershipIfWaiting(instanceId);
    if (!membership) return undefined;
    const recorded = recordedCauses(this.observer.find({ instanceId }).node).find(isHook);
    const at = recorded && hasPowers(recorded) ? recorded.since : kube.now();
    const trigger = { kind: 'hook', instanceId, at, group: membership.group, hookName: config.hookName } as const;
    return this.admit(trigger, { ...base, nodeLostAt: kube.now() - FOUND_AFTER });
  }

  private async isOpen(instanceId: string, group: string): Promise<boolean> {
    const { aws, config, signal } = this.ports;
    return (await aws.autoScaling())
      .heartbeat({ group, instanceId, hookName: config.hookName }, signal)
      .then((state) => state === 'open')
      .catch(async () => (await this.membershipIfWaiting(instanceId)) !== undefined);
  }

  private async membershipIfWaiting(instanceId: string): Promise<Membership | undefined> {
    const { aws, signal } = this.ports;
    const memberships = await (await aws.autoScaling()).memberships([instanceId], signal);
    return memberships.find(({ state }) => isLeaving(state));
  }
}
