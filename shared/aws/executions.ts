import { DescribeExecutionCommand, SFNClient, StartExecutionCommand } from '@aws-sdk/client-sfn';
import { digest } from '../deployed-names.js';
import { type Job, storeJob } from '../model/job.js';
import { called, clientSettings, hasCode } from './calls.js';

/** The same instance, cause and occurrence give the same name, so a duplicate event starts nothing. */
export function executionName(job: Job, attempt: number): string {
  const subject = job.instanceId ?? job.node?.uid ?? job.machine?.uid ?? 'unknown';
  const stem = `${subject.replace(/[^\w-]/g, '-').slice(0, 42)}-${job.cause}-${digest(job.occurrence)}`;
  return attempt === 1 ? stem : `${stem}-${attempt}`;
}

export class Executions {
  private readonly client = new SFNClient(clientSettings());

  constructor(private readonly stateMachineArn: string) {}

  /** Makes sure that an execution is running for the job. Says whether this call started it. */
  async ensure(job: Job, signal: AbortSignal): Promise<{ name: string; isNew: boolean }> {
    for (let attempt = 1; ; ) {
      if (await this.start(job, attempt, signal)) return { name: executionName(job, attempt), isNew: true };
      // The name is taken for 90 days after its execution has closed, so the refusal proves nothing.
      const latest = await this.latest(job, attempt, signal);
      if (latest.isRunning) return { name: executionName(job, latest.attempt), isNew: false };
      attempt = latest.attempt + 1;
    }
  }

  /** Hands the job to a fresh execution, with an empty history. */
  async continueAsNew(job: Job, signal: AbortSignal): Promise<void> {
    await this.start({ ...job, steps: 0 }, (job.attempt ?? 1) + 1, signal);
  }

  async isRunning(job: Job, signal: AbortSignal): Promise<boolean> {
    return (await this.statusOf(job, 1, signal)) !== undefined && (await this.latest(job, 1, signal)).isRunning;
  }

  private async start(job: Job, attempt: number, abortSignal: AbortSignal): Promise<boolean> {
    const input = JSON.stringify({ job: storeJob({ ...job, attempt }) });
    const command = new StartExecutionCommand({
      stateMachineArn: this.stateMachineArn,
      name: executionName(job, attempt),
      input,
    });
    try {
      await called('states:StartExecution', () => this.client.send(command, { abortSignal }));
      return true;
    } catch (error) {
      if (hasCode(error, 'ExecutionAlreadyExists')) return false;
      throw error;
    }
  }

  /** Attempts are numbered without gaps, so doubling and halving finds the last in a few calls. */
  private async latest(job: Job, known: number, signal: AbortSignal): Promise<{ attempt: number; isRunning: boolean }> {
    let attempt = known;
    // One that was started a moment ago may not be described yet.
    let status = (await this.statusOf(job, attempt, signal)) ?? 'RUNNING';
    for (
      let stride = 1, isGrowing = true;
      status !== 'RUNNING' && stride >= 1;
      stride = isGrowing ? stride * 2 : stride / 2
    ) {
      const further = await this.statusOf(job, attempt + stride, signal);
      if (further === undefined) isGrowing = false;
      else [attempt, status] = [attempt + stride, further];
    }
    return { attempt, isRunning: status === 'RUNNING' };
  }

  private async statusOf(job: Job, attempt: number, abortSignal: AbortSignal): Promise<string | undefined> {
    const executionArn = `${this.stateMachineArn.replace(':stateMachine:', ':execution:')}:${executionName(job, attempt)}`;
    const command = new DescribeExecutionCommand({ executionArn });
    try {
      return (await called('states:DescribeExecution', () => this.client.send(command, { abortSignal }))).status;
    } catch (error) {
      if (hasCode(error, 'ExecutionDoesNotExist')) return undefined;
      throw error;
    }
  }
}
