import { AwsError } from '../model.js';
import { awsJson, type Input } from '../protocols.js';
import type { Service } from './service.js';
import { page } from './service.js';

const MAX_INPUT_BYTES = 256 * 1024;

export interface Execution {
  arn: string;
  stateMachineArn: string;
  name: string;
  input: string;
  startDate: Date;
  /** Stays RUNNING until the state machine's runner, or a test, changes it. */
  status: 'RUNNING' | 'SUCCEEDED' | 'FAILED' | 'TIMED_OUT' | 'ABORTED';
  output?: string;
  error?: string;
}

export type Runner = (execution: Execution) => void;

export function stepFunctions(machines: Map<string, Runner>, executions: Execution[]): Service {
  function start(input: Input): Input {
    const stateMachineArn = String(input.stateMachineArn);
    const run = machines.get(stateMachineArn);
    if (!run) throw new AwsError('StateMachineDoesNotExist', `State Machine Does Not Exist: '${stateMachineArn}'`);
    const name = String(input.name);
    if (!/^[\w-]{1,80}$/.test(name)) throw new AwsError('InvalidName', `Invalid Name: '${name}'`);
    const text = String(input.input ?? '{}');
    if (Buffer.byteLength(text) > MAX_INPUT_BYTES) throw new AwsError('ValidationException', 'The input is too large');

    const arn = `${stateMachineArn.replace(':stateMachine:', ':execution:')}:${name}`;
    const earlier = executions.find((each) => each.arn === arn);
    if (earlier && (earlier.status !== 'RUNNING' || earlier.input !== text)) {
      throw new AwsError('ExecutionAlreadyExists', `Execution Already Exists: '${arn}'`);
    }
    const execution = earlier ?? { arn, stateMachineArn, name, input: text, startDate: new Date(), status: 'RUNNING' };
    if (!earlier) {
      executions.push(execution);
      run(execution);
    }
    return { executionArn: arn, startDate: execution.startDate.getTime() / 1000 };
  }

  function describe({ executionArn }: Input): Input {
    const execution = executions.find(({ arn }) => arn === executionArn);
    if (!execution) throw new AwsError('ExecutionDoesNotExist', `Execution Does Not Exist: '${executionArn}'`);
    const { arn: _, startDate, ...rest } = execution;
    return { ...rest, executionArn, startDate: startDate.getTime() / 1000 };
  }

  function listAll({ stateMachineArn, statusFilter, maxResults = 100, nextToken }: Input): Input {
    const all = executions.filter(
      (each) => each.stateMachineArn === stateMachineArn && each.status === (statusFilter ?? each.status),
    );
    const { items, next } = page(all, nextToken, Math.min(1000, Number(maxResults)));
    return { executions: items.map(({ arn, name, status }) => ({ executionArn: arn, name, status })), nextToken: next };
  }

  return {
    protocol: awsJson,
    actions: { StartExecution: start, DescribeExecution: describe, ListExecutions: listAll },
  };
}
