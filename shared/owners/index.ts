// The entry to what launches and retires nodes. Each kind of owner has a file of its own.

import { machineObject } from '../decide/facts/machine-kinds.js';
import type { Machine, Node } from '../model/cluster.js';
import { type NodeOwner, type OwnerAddress, ownerObject, type Unowned } from '../model/owner.js';
import { KARPENTER } from '../names.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { machineFor } from '../targets/pairing.js';
import type { OwnerApi } from './api.js';
import { GROUP_OWNER } from './group.js';
import { MACHINE_DEPLOYMENT_OWNER } from './machine-deployment.js';
import { MACHINE_SET_OWNER } from './machine-set.js';

export const OWNERS: Record<OwnerAddress['kind'], OwnerApi> = {
  group: GROUP_OWNER,
  machineset: MACHINE_SET_OWNER,
  machinedeployment: MACHINE_DEPLOYMENT_OWNER,
};

export async function readOwner(ports: Ports, observer: Observer, address: OwnerAddress): Promise<NodeOwner> {
  if (address.kind !== 'group') await observer.machines.refresh();
  return OWNERS[address.kind].read(ports, { address, machines: observer.machines.items });
}

/** By the UID of each of these nodes, its owner, or why it has none that could replace it. */
export async function findOwners(
  ports: Ports,
  observer: Observer,
  nodes: readonly Node[],
  { compares = false } = {},
): Promise<Map<string, NodeOwner | Unowned>> {
  await observer.machines.refresh();
  const machines = observer.machines.items;
  const inCluster = nodes.map((node) => ownerInCluster(node, machineFor(node, machines)));
  const ids = nodes.flatMap(({ instanceId = '' }, index) => (inCluster[index] ? [] : instanceId));
  const memberships = ids.length > 0 ? await (await ports.aws.autoScaling()).memberships(ids, ports.signal) : [];
  const groups = new Map(memberships.map((membership) => [membership.instanceId, membership]));
  const unlisted = ids.filter((id) => !groups.has(id));
  const instances = unlisted.length > 0 ? await (await ports.aws.ec2()).byIds(unlisted, ports.signal) : undefined;
  const ownerInAws = ({ instanceId = '' }: Node): OwnerAddress | Unowned => {
    const { group, state = instances?.get(instanceId)?.state ?? '' } = groups.get(instanceId) ?? {};
    if (/^(terminat|shutting-down)/i.test(state)) return ENDING;
    if (!group)
      return { refusal: 'it has no Machine, and is in no Auto Scaling group. Launch another, and then drain it' };
    return /^(InService|Pending)/.test(state)
      ? { kind: 'group', name: group }
      : { refusal: `its group says that it is ${state}` };
  };

  const known = new Map<string, NodeOwner>();
  const found = new Map<string, NodeOwner | Unowned>();
  for (const [index, node] of nodes.entries()) {
    const address = inCluster[index] ?? ownerInAws(node);
    if ('refusal' in address) {
      found.set(node.uid, address);
      continue;
    }
    const key = ownerObject(address);
    const owner = known.get(key) ?? (await OWNERS[address.kind].read(ports, { address, machines, compares }));
    known.set(key, owner);
    found.set(node.uid, owner.refusal ? { refusal: owner.refusal } : owner);
  }
  return found;
}

const ENDING: Unowned = { refusal: 'its instance is ending', isEnding: true };

/** If a node has a Machine, that Machine's owner counts. Returns undefined if AWS must be asked. */
function ownerInCluster(node: Node, machine: Machine | undefined): OwnerAddress | Unowned | undefined {
  if (node.deletedAt !== undefined || machine?.deletedAt !== undefined) return ENDING;
  if (node.isAutoMode)
    return { refusal: 'EKS Auto Mode owns it. Change its NodeClass or NodePool, and EKS replaces it' };
  if (machine?.kind === 'karpenter' || node.claimedBy?.kind === 'karpenter' || KARPENTER.nodePool in node.labels)
    return {
      refusal: 'Karpenter owns it. Change its EC2NodeClass or NodePool, and Karpenter launches a replacement first',
    };
  if (machine)
    return (
      machine.owner ?? {
        refusal: `${machineObject(machine)} is in no MachineSet or MachineDeployment that could start another. Create one, and then delete this Machine`,
      }
    );
  if (node.claimedBy)
    return { refusal: `${machineObject(node.claimedBy)} cannot be read from here. Scale its owner where that is` };
  return node.instanceId ? undefined : { refusal: 'it is no EC2 instance' };
}
