import type { Request } from '../events/request.js';
import { readHistory } from '../history/config-map.js';
import { accountsIn, lastHeardOf } from '../history/pure/merge.js';
import type { Account } from '../model/account.js';
import type { Ports } from '../observe/ports.js';
import { readInfrastructure } from '../openshift/profile.js';
import { isCalled } from '../targets/choice.js';

/** The nodes may be long gone, so a target is matched against the accounts, not against the cluster. */
export async function history({ kube, config }: Ports, { targets: [target], since }: Request): Promise<Account[]> {
  if (config.clusterName) await readInfrastructure(kube, config);
  const accounts = accountsIn(await readHistory(kube));
  const from = since === undefined ? 0 : kube.now() - since;
  const isAbout = ({ target: name, machine, instanceId }: Account): boolean =>
    target === undefined || isCalled(target, { node: name, machine, instanceId });
  return accounts.filter((account) => isAbout(account) && Date.parse(lastHeardOf(account)) >= from);
}
