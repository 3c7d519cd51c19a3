import {
  DescribeExecutionCommand,
  paginateListExecutions,
  SFNClient,
  StartExecutionCommand,
} from '@aws-sdk/client-sfn';
import { digest } from '../deployed-names.js';
import { storeTask, type Task } from '../model/task.js';
import type { Unstored } from '../model/unstored.js';
import type { BusEvent } from './bus.js';
import { allPages, called, clientSettings, hasCode, writerSettings } from './calls.js';

/** The same instance, cause and occurrence give the same name, so a duplicate event starts nothing. */
export function executionName(task: Task, attempt: number): string {
  const subject = task.instanceId ?? task.node?.uid ?? task.machine?.uid ?? 'unknown';
  const stem = `${subject.replace(/[^\w-]/g, '-').slice(0, 42)}-${task.cause}-${digest(task.occurrence)}`;
  return attempt === 1 ? stem : `${stem}-${attempt}`;
}

export function reportName(task: Task): string {
  return `${executionName(task, 1)}-report`;
}

export interface ExecutionFacts {
  readonly status?: string;
  readonly output?: string;
}

export class Executions {
  private readonly client = new SFNClient(clientSettings());
  private readonly writer = new SFNClient(writerSettings());

  constructor(readonly stateMachineArn: string) {}

  /** Makes sure that an execution is running for the task. Says whether this call started it. */
  async ensure(task: Task, signal: AbortSignal): Promise<{ name: string; isNew: boolean }> {
    for (let attempt = 1; ; ) {
      if (await this.start(task, attempt, signal)) return { name: executionName(task, attempt), isNew: true };
      // A name stays taken for 90 days after its execution has ended, so find out whether the latest one is still
      // running.
      const latest = await this.latest(task, attempt, signal);
      if (latest.isRunning) return { name: executionName(task, latest.attempt), isNew: false };
      attempt = latest.attempt + 1;
    }
  }

  /** Hands the task to a fresh execution, with an empty history. */
  async continueAsNew(task: Task, signal: AbortSignal): Promise<void> {
    await this.start({ ...task, steps: 0 }, (task.attempt ?? 1) + 1, signal);
  }

  /**
   * Returns a test of whether a task has a running execution. It uses one list, because describing each execution would
   * exceed the rate limit.
   */
  async running(abortSignal: AbortSignal): Promise<(task: Task) => boolean> {
    const query = { stateMachineArn: this.stateMachineArn, statusFilter: 'RUNNING' } as const;
    const names = await allPages(
      'states:ListExecutions',
      paginateListExecutions({ client: this.client, pageSize: 1000 }, query, { abortSignal }),
      ({ executions = [] }) => executions.map(({ name = '' }) => name),
    );
    const stems = new Set(names.flatMap((name) => [name, name.replace(/-\d+$/, '')]));
    return (task) => stems.has(executionName(task, 1));
  }

  /**
   * Starts an execution that puts this event on the bus. Report mode may not write to the cluster, so it relies on the
   * execution's name to report each occurrence once: a name can be used only once in 90 days.
   */
  async announceOnce(task: Task, event: BusEvent, abortSignal: AbortSignal): Promise<void> {
    await this.begin(reportName(task), { announce: event }, abortSignal);
  }

  /** Starts an execution that only writes this account to the history. Its name is no task's, so no work waits for it. */
  async storeLater(unstored: Unstored, signal: AbortSignal): Promise<void> {
    await this.begin(
      `history-${unstored.replaces.replace('.', '-')}-${digest(JSON.stringify(unstored))}`,
      { unstored },
      signal,
    );
  }

  async wasAnnounced(task: Task, signal: AbortSignal): Promise<boolean> {
    return (await this.statusOf(reportName(task), signal)) !== undefined;
  }

  /** Starts an execution that ends at its first step. */
  async echo(name: string, signal: AbortSignal): Promise<void> {
    await this.begin(name, { echo: true }, signal);
  }

  private start(task: Task, attempt: number, signal: AbortSignal): Promise<boolean> {
    return this.begin(executionName(task, attempt), { job: storeTask({ ...task, attempt }) }, signal);
  }

  /** Starts an execution under this name, unless there has been one. Says whether it did. */
  async begin(name: string, input: object, abortSignal: AbortSignal): Promise<boolean> {
    const command = new StartExecutionCommand({
      stateMachineArn: this.stateMachineArn,
      name,
      input: JSON.stringify(input),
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
    // An execution that was started a moment ago may not be found yet, so it is assumed to be running.
    let status = (await this.statusOf(executionName(task, attempt), signal)) ?? 'RUNNING';
    for (
      let stride = 1, isGrowing = true;
      status !== 'RUNNING' && stride >= 1;
      stride = isGrowing ? stride * 2 : stride / 2
    ) {
      const further = await this.statusOf(executionName(task, attempt + stride), signal);
      if (further === undefined) isGrowing = false;
      else [attempt, status] = [attempt + stride, further];
    }
    return { attempt, isRunning: status === 'RUNNING' };
  }

  private async statusOf(name: string, signal: AbortSignal): Promise<string | undefined> {
    return (await this.describe(name, signal))?.status;
  }

  async describe(name: string, abortSignal: AbortSignal): Promise<ExecutionFacts | undefined> {
    const executionArn = `${this.stateMachineArn.replace(':stateMachine:', ':execution:')}:${name}`;
    const command = new DescribeExecutionCommand({ executionArn });
    try {
      return await called('states:DescribeExecution', () => this.client.send(command, { abortSignal }));
    } catch (error) {
      if (hasCode(error, 'ExecutionDoesNotExist')) return undefined;
      throw error;
    }
  }
}
