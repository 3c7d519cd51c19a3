import { GetAccountSettingsCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { SECOND } from '../time.js';
import { called, clientSettings } from './calls.js';

/** By default it gives up quickly, because a drain is waiting and a private subnet may have no route to Lambda's API. */
export async function readConcurrency(patience: number = 1.5 * SECOND): Promise<number | undefined> {
  const client = new LambdaClient(clientSettings());
  const abortSignal = AbortSignal.timeout(patience);
  const { AccountLimit } = await called('lambda:GetAccountSettings', () =>
    client.send(new GetAccountSettingsCommand({}), { abortSignal }),
  );
  return AccountLimit?.UnreservedConcurrentExecutions ?? AccountLimit?.ConcurrentExecutions;
}
