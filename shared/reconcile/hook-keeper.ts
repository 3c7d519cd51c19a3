import type { HookState } from '../aws/auto-scaling.js';
import { messageOf } from '../errors.js';
import type { Cause } from '../model/record.js';
import { type Ports, say } from '../observe/ports.js';
import { SECOND } from '../time.js';
import { backoff } from '../wait.js';
import type { Wakeup } from './wakeup.js';

/** Sends heartbeats for an open hook. It has its own timer, so that a cluster that hangs cannot delay them. */
export class HookKeeper {
  /** Undefined until Auto Scaling has answered. */
  state: 'open' | 'closed' | undefined;
  /** The hook has closed because its group was deleted. */
  isGroupGone = false;
  private hasFailedToComplete = false;
  private kept: string | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly ports: Ports,
    private readonly wakeup: Wakeup,
  ) {}

  /** Assumes that the hook is open, without asking. Either intake has just checked it, or no heartbeat can be sent. */
  assumeOpen(cause: Cause): void {
    if (this.kept === keyOf(cause)) return;
    this.kept = keyOf(cause);
    this.state = 'open';
  }

  /** Stops asking about a hook that another runner is responsible for. */
  leaveUnknown(cause: Cause): void {
    this.kept = keyOf(cause);
  }

  /** Checks a hook that is new to us, and keeps it alive. Throws if Auto Scaling cannot say. */
  async keep(cause: Cause, instanceId: string): Promise<void> {
    if (this.kept !== keyOf(cause)) {
      this.stop();
      this.state = undefined;
      await this.beat(cause, instanceId);
      this.kept = keyOf(cause);
    }
    if (this.state === 'open' && !this.timer)
      this.beatAfter((cause.heartbeatSeconds ?? 10) * SECOND, cause, instanceId);
  }

  /** A heartbeat that fails is retried soon, because the hook expires after a few missed ones. */
  private beatAfter(pause: number, cause: Cause, instanceId: string, failures = 0): void {
    const every = (cause.heartbeatSeconds ?? 10) * SECOND;
    const timer = setTimeout(async () => {
      const hasFailed = await this.beat(cause, instanceId).catch((error: unknown) => {
        this.warn(instanceId, error);
        return true;
      });
      if (this.timer !== timer) return;
      if (hasFailed) this.beatAfter(backoff(failures, SECOND / 4, every), cause, instanceId, failures + 1);
      else this.beatAfter(every, cause, instanceId);
    }, pause);
    this.timer = timer;
  }

  /** Completes the hook, and says whether it was still open. */
  async complete(group: string, instanceId: string): Promise<boolean> {
    const { aws, config, signal } = this.ports;
    this.hasFailedToComplete = true;
    const found = await (await aws.autoScaling()).complete({ group, instanceId, hookName: config.hookName }, signal);
    this.hasFailedToComplete = false;
    this.close(found);
    return found === 'open';
  }

  /** Says, once, whether the last failure was that of the completion itself, and not of the drain. */
  takeFailedCompletion(): boolean {
    const { hasFailedToComplete } = this;
    this.hasFailedToComplete = false;
    return hasFailedToComplete;
  }

  warn(subject: string, error: unknown): void {
    say(this.ports, { kind: 'warning', subject, text: `the hook got no heartbeat: ${messageOf(error)}` });
  }

  stop(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  private async beat({ group = '' }: Cause, instanceId: string): Promise<void> {
    const { aws, config, signal } = this.ports;
    const found = await (await aws.autoScaling()).heartbeat({ group, instanceId, hookName: config.hookName }, signal);
    if (found === 'open') this.state ??= 'open';
    else this.close(found);
  }

  private close(found: HookState): void {
    this.isGroupGone ||= found === 'gone';
    this.state = 'closed';
    this.stop();
    this.wakeup.ring();
  }
}

function keyOf({ group, occurrence }: Cause): string {
  return `${group} ${occurrence}`;
}
