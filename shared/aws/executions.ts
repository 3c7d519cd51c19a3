import { DescribeExecutionCommand, SFNClient, StartExecutionCommand } from '@aws-sdk/client-sfn';
import { digest } from '../deployed-names.js';
import { storeTask, type Task } from '../model/task.js';
import { called, clientSettings, hasCode, writerSettings } from './calls.js';

/** The same instance, cause and occurrence give the same name, so a duplicate event starts nothing. */
export function executionName(task: Task, attempt: number): string {
  const subject = task.instanceId ?? task.node?.uid ?? task.machine?.uid ?? 'unknown';
  const stem = `${subject.replace(/[^\w-]/g, '-').slice(0, 42)}-${task.cause}-${digest(task.occurrence)}`;
  return attempt === 1 ? stem : `${stem}-${attempt}`;
}

export class Executions {
  private readonly client = new SFNClient(clientSettings());
  private readonly writer = new SFNClient(writerSettings());

  constructor(private readonly stateMachineArn: string) {}

  /** Makes sure that an execution is running for the task. Says whether this call started it. */
  async ensure(task: Task, signal: AbortSignal): Promise<{ name: string; isNew: boolean }> {
    for (let attempt = 1; ; ) {
      if (await this.start(task, attempt, signal)) return { name: executionName(task, attempt), isNew: true };
      // The name is taken for 90 days after its execution has closed, so the refusal proves nothing.
      const latest = await this.latest(task, attempt, signal);
      if (latest.isRunning) return { name: executionName(task, latest.attempt), isNew: false };
      attempt = latest.attempt + 1;
    }
  }

  /** Hands the task to a fresh execution, with an empty history. */
  async continueAsNew(task: Task, signal: AbortSignal): Promise<void> {
    await this.start({ ...task, steps: 0 }, (task.attempt ?? 1) + 1, signal);
  }

  async isRunning(task: Task, signal: AbortSignal): Promise<boolean> {
    return (await this.statusOf(task, 1, signal)) !== undefined && (await this.latest(task, 1, signal)).isRunning;
  }

  private async start(task: Task, attempt: number, abortSignal: AbortSignal): Promise<boolean> {
    const input = JSON.stringify({ job: storeTask({ ...task, attempt }) });
    const command = new StartExecutionCommand({
      stateMachineArn: this.stateMachineArn,
      name: executionName(task, attempt),
      input,
    });
    try {
      await called('states:StartExecution', () => this.writer.send(command, { abortSignal }));
      return true;
    } catch (error) {
      if (hasCode(error, 'ExecutionAlreadyExists')) return false;
      throw error;
    }
  }

  /** Attempts are numbered without gaps, so doubling and halving finds the last in a few calls. */
  private async latest(
    task: Task,
    known: number,
    signal: AbortSignal,
  ): Promise<{ attempt: number; isRunning: boolean }> {
    let attempt = known;
    // One that was started a moment ago may not be described yet.
    let status = (await this.statusOf(task, attempt, signal)) ?? 'RUNNING';
    for (
      let stride = 1, isGrowing = true;
      status !== 'RUNNING' && stride >= 1;
      stride = isGrowing ? stride * 2 : stride / 2
    ) {
      const further = await this.statusOf(task, attempt + stride, signal);
      if (further === undefined) isGrowing = false;
      else [attempt, status] = [attempt + stride, further];
    }
    return { attempt, isRunning: status === 'RUNNING' };
  }

  private async statusOf(task: Task, attempt: number, abortSignal: AbortSignal): Promise<string | undefined> {
    const executionArn = `${this.stateMachineArn.replace(':stateMachine:', ':execution:')}:${executionName(task, attempt)}`;
    const command = new DescribeExecutionCommand({ executionArn });
    try {
      return (await called('states:DescribeExecution', () => this.client.send(command, { abortSignal }))).status;
    } catch (error) {
      if (hasCode(error, 'ExecutionDoesNotExist')) return undefined;
      throw error;
    }
  }
}
