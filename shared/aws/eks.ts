import { DescribeClusterCommand, EKSClient } from '@aws-sdk/client-eks';
import { Failure } from '../errors.js';
import { SECOND } from '../time.js';
import { called, clientSettings } from './calls.js';

export interface EksAddress {
  readonly endpoint: string;
  /** Base64. During a rotation it holds two certificates. */
  readonly certificateAuthority: string;
}

export async function describeCluster(name: string): Promise<EksAddress> {
  const client = new EKSClient({ ...clientSettings({ requestTimeout: 3 * SECOND }), maxAttempts: 2 });
  const { cluster } = await called('eks:DescribeCluster', () => client.send(new DescribeClusterCommand({ name })));
  const [endpoint, certificateAuthority] = [cluster?.endpoint, cluster?.certificateAuthority?.data];
  if (!endpoint?.startsWith('https://') || !certificateAuthority)
    throw new Failure(`EKS gives no endpoint for ${name} yet.`, true);
  return { endpoint, certificateAuthority };
}
