import type { AccountState } from '../account.js';
import { AwsError } from '../model.js';
import type { Input, Protocol } from '../protocols.js';
import { awsJson } from '../protocols.js';
import type { Service } from './service.js';

const eksRest: Protocol = {
  ...awsJson,
  read: ({ path }) => ({
    action: 'DescribeCluster',
    input: { name: decodeURIComponent(path.replace('/clusters/', '')) },
  }),
  denied: ['AccessDeniedException', 403],
};

export function eks(account: AccountState): Service {
  function describe({ name }: Input): Input {
    const cluster = account.eksClusters.get(String(name));
    if (!cluster) throw new AwsError('ResourceNotFoundException', `No cluster found for name: ${name}.`, 404);
    return { cluster: { name, endpoint: cluster.endpoint, certificateAuthority: { data: btoa(cluster.ca) } } };
  }
  return { protocol: eksRest, actions: { DescribeCluster: describe } };
}
