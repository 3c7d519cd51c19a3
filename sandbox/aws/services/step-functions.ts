import { AwsError } from '../model.js';
import { awsJson, type Input } from '../protocols.js';
import type { Service } from './service.js';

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

  return { protocol: awsJson, actions: { StartExecution: start, DescribeExecution: describe } };
}
