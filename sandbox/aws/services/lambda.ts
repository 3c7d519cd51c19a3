import type { AccountState } from '../account.js';
import { ACCOUNT, AwsError, arn } from '../model.js';
import { type Input, lambdaRest } from '../protocols.js';
import type { Service } from './service.js';

export type FunctionHandler = (payload: unknown) => Promise<unknown>;

export function lambda(functions: Map<string, FunctionHandler>, account: AccountState): Service {
  async function invoke(input: Input): Promise<Input> {
    const name = String(input.FunctionName).replace(/^.*:function:/, '');
    const [, owner = ACCOUNT] = /(\d{12}):function:/.exec(String(input.FunctionName)) ?? [];
    if (owner !== ACCOUNT) throw new AwsError('AccessDeniedException', 'No resource-based policy allows this', 403);
    const handler = functions.get(name);
    if (!handler) {
      throw new AwsError('ResourceNotFoundException', `Function not found: ${arn('lambda', `function:${name}`)}`, 404);
    }
    const result = handler(readPayload(String(input.Payload))).then(
      (Payload) => ({ StatusCode: 200, Payload }),
      (error: Error) => ({
        StatusCode: 200,
        FunctionError: 'Unhandled',
        Payload: { errorType: error.name, errorMessage: error.message },
      }),
    );
    return input.InvocationType === 'Event' ? { StatusCode: 202 } : result;
  }

  const settings = (): Input => ({
    StatusCode: 200,
    Payload: {
      AccountLimit: { ConcurrentExecutions: account.concurrency, UnreservedConcurrentExecutions: account.concurrency },
    },
  });
  return { protocol: lambdaRest, actions: { Invoke: invoke, GetAccountSettings: settings } };
}

function readPayload(text: string): unknown {
  try {
    return JSON.parse(text || '{}');
  } catch {
    throw new AwsError('InvalidRequestContentException', 'Could not parse request body into json');
  }
}
