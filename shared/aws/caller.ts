import { GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';
import { BadInput } from '../errors.js';
import { called, clientSettings } from './calls.js';

/** Another account may have a cluster of the same name, and so a secret of the same name. */
export async function confirmAccount(account: string, region: string | undefined): Promise<void> {
  const client = new STSClient(clientSettings({ region }));
  const { Account } = await called('sts:GetCallerIdentity', () => client.send(new GetCallerIdentityCommand()));
  if (Account !== account)
    throw new BadInput(
      `The cluster's entry is for the account ${account}, but your AWS credentials are for ${Account}.`,
    );
}
