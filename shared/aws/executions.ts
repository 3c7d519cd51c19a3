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
  return numbered(`${subject.replace(/[^\w-]/g, '-').slice(0, 42)}-${task.cause}-${digest(task.occurrence)}`, attempt);
}

function numbered(stem: string, attempt: number): string {
  return attempt === 1 ? stem : `${stem}-${attempt}`;
}

/** Work that one execution after another carries on. They are named by the stem and their number. */
export interface Series {
  readonly stem: string;
  input(attempt: number): object;
}

export function seriesOf(task: Task): Series {
  return { stem: executionName(task, 1), input: (attempt) => ({ job: storeTask({ ...task, attempt }) }) };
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

  /** Makes sure that an execution of the series is running. Says whether this call started it. */
  async ensure(series: Series, signal: AbortSignal): Promise<{ name: string; isNew: boolean }> {
    const { stem } = series;
    for (let attempt = 1; ; ) {
      if (await this.start(series, attempt, signal)) return { name: numbered(stem, attempt), isNew: true };
      // A name stays taken for 90 days after its execution has ended, so find out whether the latest one is still
      // running.
      const latest = await this.latest(stem, attempt, signal);
      if (latest.isRunning) return { name: numbered(stem, latest.attempt), isNew: false };
      attempt = latest.attempt + 1;
    }
  }

  /** Starts one execution of the series, as when the one before must hand on to an empty history. */
  start({ stem, input }: Series, attempt: number, signal: AbortSignal): Promise<boolean> {
    return this.begin(numbered(stem, attempt), input(attempt), signal);
  }

  /**
   * Returns a test of whether a series has a running execution. It uses one list, because describing each execution would
   * exceed the rate limit.
   */
  async running(abortSignal: AbortSignal): Promise<(series: Series) => boolean> {
    const query = { stateMachineArn: this.stateMachineArn, statusFilter: 'RUNNING' } as const;
    const names = await allPages(
      'states:ListExecutions',
      paginateListExecutions({ client: this.client, pageSize: 1000 }, query, { abortSignal }),
      ({ executions = [] }) => executions.map(({ name = '' }) => name),
    );
    const stems = new Set(names.flatMap((name) => [name, name.replace(/-\d+$/, '')]));
    return ({ stem }) => stems.has(stem);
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
    stem: string,
    known: number,
    signal: AbortSignal,
  ): Promise<{ attempt: number; isRunning: boolean }> {
    let attempt = known;
    // An execution that was started a moment ago may not be found yet, so it is assumed to be running.
    let status = (await this.statusOf(numbered(stem, attempt), signal)) ?? 'RUNNING';
    for (
      let stride = 1, isGrowing = true;
      status !== 'RUNNING' && stride >= 1;
      stride = isGrowing ? stride * 2 : stride / 2
    ) {
      const further = await this.statusOf(numbered(stem, attempt + stride), signal);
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
