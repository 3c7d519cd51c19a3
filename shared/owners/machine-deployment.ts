import { pathUnder } from '../kubernetes/paths.js';
import { conditionOf, identityOf, type WireCondition } from '../kubernetes/wire.js';
import { type Member, missingOwner } from '../model/owner.js';
import { CLUSTER_API } from '../names.js';
import { allInOrder } from '../wait.js';
import type { OwnerApi } from './api.js';
import { BY_REPLICAS, machinesOf, memberFor, ownerPath, readReplicas, type WireOwner } from './replicas.js';

const OWNED_BY_TOPOLOGY = 'topology.cluster.x-k8s.io/owned';
const AUTOSCALED = `${CLUSTER_API.group}/cluster-api-autoscaler-node-group-max-size`;

interface Template {
  version?: string;
  failureDomain?: string;
  infrastructureRef?: { name?: string };
  bootstrap?: { dataSecretName?: string; configRef?: { name?: string } };
}

/** A MachineDeployment or one of its MachineSets. API version v1beta1 has `strategy` outside `rollout`. */
interface WireSet extends WireOwner {
  readonly spec?: {
    replicas?: number;
    paused?: boolean;
    strategy?: { type?: string };
    rollout?: { strategy?: { type?: string } };
    template?: { spec?: Template };
  };
  readonly status?: { conditions?: WireCondition[] };
}

/** The parts of a template that only a new Machine can take on. */
function launchOf({ spec }: WireSet): string {
  const { version, failureDomain, infrastructureRef, bootstrap } = spec?.template?.spec ?? {};
  const boot = bootstrap?.configRef?.name ?? bootstrap?.dataSecretName;
  return JSON.stringify([version, failureDomain, infrastructureRef?.name, boot]);
}

/** Cluster API's MachineDeployment. It counts a Machine that is being deleted, and chooses that one first. */
export const MACHINE_DEPLOYMENT_OWNER: OwnerApi = {
  ...BY_REPLICAS,
  async read({ kube }, query) {
    const { address } = query;
    const setsPath = pathUnder(`/apis/${address.apiVersion}`, 'machinesets', { namespace: address.namespace });
    const [wire, { items }] = await allInOrder([
      kube.find<WireSet>(ownerPath(address)),
      kube.list(setsPath, (set: WireSet) => ({ ...identityOf(set), launch: launchOf(set) })),
    ]);
    if (!wire) return missingOwner(address);
    const { metadata: { labels = {}, annotations = {} } = {}, spec, status } = wire;
    const isOld = ({ launch }: { launch: string }): boolean => launch !== launchOf(wire);
    const sets = items.toSorted((a, b) => Number(isOld(b)) - Number(isOld(a)) || a.createdAt - b.createdAt);
    const members = machinesOf(query).map((machine): Member => {
      const set = sets.findIndex(({ name }) => machine.specKey === `${address.namespace}/${name}`);
      return {
        ...memberFor(machine),
        set,
        goesFirst: machine.deleteMark !== undefined || machine.deletedAt !== undefined,
        isOutdated: sets[set] ? isOld(sets[set]) : 'its MachineSet was not found',
      };
    });
    const isPaused =
      spec?.paused ||
      `${CLUSTER_API.group}/paused` in annotations ||
      conditionOf(status?.conditions, 'Paused')?.status === 'True';
    // With OnDelete, old Machines stay until somebody removes them.
    const isRollingOut =
      (spec?.rollout?.strategy ?? spec?.strategy)?.type !== 'OnDelete' &&
      (members.some(({ isOutdated }) => isOutdated === true) || new Set(members.map(({ set }) => set)).size > 1);
    return {
      ...readReplicas(address, wire),
      members,
      counted: members.length,
      busy: isPaused ? 'it is paused' : isRollingOut ? 'a rollout is under way' : undefined,
      refusal:
        OWNED_BY_TOPOLOGY in labels && !(AUTOSCALED in annotations)
          ? "its Cluster's topology sets the number of replicas, and would undo a change. Roll it out with clusterctl"
          : undefined,
    };
  },
};
