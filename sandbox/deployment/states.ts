import { setTimeout as sleep } from 'node:timers/promises';
import type { Execution } from '../aws/index.js';

interface State {
  readonly Type: string;
  readonly Next?: string;
  readonly Default?: string;
  readonly Resource?: string;
  readonly SecondsPath?: string;
  readonly End?: boolean;
  readonly Choices?: readonly Choice[];
  readonly Retry?: readonly Retrier[];
}

interface Choice {
  readonly Variable: string;
  readonly BooleanEquals?: boolean;
  readonly IsPresent?: boolean;
  readonly Next: string;
}

interface Retrier {
  readonly ErrorEquals: string[];
  readonly MaxAttempts: number;
  readonly IntervalSeconds: number;
  readonly BackoffRate?: number;
  readonly MaxDelaySeconds?: number;
  readonly JitterStrategy?: string;
}

export interface Definition {
  readonly StartAt: string;
  readonly States: Record<string, State>;
}

export interface Surroundings {
  invoke(resource: string, input: unknown): Promise<unknown>;
  /** Multiplies every wait. */
  readonly timeScale: number;
  readonly signal: AbortSignal;
}

const UNDERSTOOD = ['Type', 'Next', 'End', 'Default', 'Resource', 'SecondsPath', 'Choices', 'Retry'];

function find(data: unknown, path: string): unknown {
  const [, ...keys] = path.split('.');
  return keys.reduce((found, key) => (found as Record<string, unknown> | undefined)?.[key], data);
}

export function valueAt(data: unknown, path: string): unknown {
  const value = find(data, path);
  if (value === undefined) throw new Error(`States.Runtime: the path ${path} matches nothing`);
  return value;
}

/** Runs the small part of the Amazon States Language that the stack uses, and refuses any other. */
export async function execute(definition: Definition, execution: Execution, surroundings: Surroundings): Promise<void> {
  // An execution that has been stopped invokes nothing more, not even as a retry.
  const invoke: Surroundings['invoke'] = (...args) =>
    execution.status === 'RUNNING' ? surroundings.invoke(...args) : Promise.reject(new Error('It has been stopped'));
  try {
    let data: unknown = JSON.parse(execution.input);
    for (let name: string | undefined = definition.StartAt; name !== undefined; ) {
      const state: State | undefined = definition.States[name];
      const strange = Object.keys(state ?? {}).filter((key) => !UNDERSTOOD.includes(key));
      if (!state || strange.length > 0)
        throw new Error(`The sandbox cannot run the state ${name}: ${strange.join(', ')}`);
      if (state.Type === 'Task') data = await runTask(state, data, { ...surroundings, invoke });
      if (state.Type === 'Wait') await pause(Number(valueAt(data, state.SecondsPath ?? '')), surroundings);
      name = nextAfter(state, data);
    }
    Object.assign(execution, { status: 'SUCCEEDED', output: JSON.stringify(data) });
  } catch (error) {
    if (execution.status !== 'RUNNING') return;
    Object.assign(execution, { status: surroundings.signal.aborted ? 'ABORTED' : 'FAILED', error: String(error) });
  }
}

function nextAfter({ Choices, Default, Next }: State, data: unknown): string | undefined {
  const holds = ({ Variable, BooleanEquals, IsPresent }: Choice): boolean =>
    IsPresent === undefined
      ? valueAt(data, Variable) === BooleanEquals
      : (find(data, Variable) !== undefined) === IsPresent;
  return Choices?.find(holds)?.Next ?? Default ?? Next;
}

async function runTask(
  { Resource = '', Retry = [] }: State,
  input: unknown,
  surroundings: Surroundings,
): Promise<unknown> {
  for (const attempts = new Map<Retrier, number>(); ; ) {
    try {
      return await surroundings.invoke(Resource, input);
    } catch (error) {
      const retry = Retry.find(
        ({ ErrorEquals }) => ErrorEquals.includes('States.ALL') || ErrorEquals.includes((error as Error).name),
      );
      const attempt = (retry && attempts.get(retry)) ?? 0;
      if (!retry || attempt >= retry.MaxAttempts) throw error;
      attempts.set(retry, attempt + 1);
      const { IntervalSeconds, BackoffRate = 2, MaxDelaySeconds = Number.POSITIVE_INFINITY, JitterStrategy } = retry;
      const longest = Math.min(MaxDelaySeconds, IntervalSeconds * BackoffRate ** attempt);
      await pause(Math.ceil(JitterStrategy === 'FULL' ? Math.random() * longest : longest), surroundings);
    }
  }
}

function pause(seconds: number, { timeScale, signal }: Surroundings): Promise<void> {
  if (!Number.isInteger(seconds) || seconds < 0) throw new Error(`States.Runtime: cannot wait for ${seconds} seconds`);
  return sleep(seconds * 1000 * timeScale, undefined, { signal });
}
