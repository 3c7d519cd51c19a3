import { GetAccountSettingsCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { SECOND } from '../time.js';
import { called, clientSettings } from './calls.js';

/** Gives up quickly, because a private subnet may have no route to Lambda's API. */
export async function readConcurrency(): Promise<number | undefined> {
  const client = new LambdaClient(clientSettings());
  const abortSignal = AbortSignal.timeout(1.5 * SECOND);
  const { AccountLimit } = await called('lambda:GetAccountSettings', () =>
    client.send(new GetAccountSettingsCommand({}), { abortSignal }),
  );
  return AccountLimit?.UnreservedConcurrentExecutions ?? AccountLimit?.ConcurrentExecutions;
}
