import { type Config, carriesRolls, mayTreat } from '../config/schema.js';
import type { Machine } from '../model/cluster.js';
import {
  CLUSTER_API,
  HISTORY,
  KARPENTER,
  MACHINE_NAMESPACE,
  MANAGED_NAMESPACE,
  MCO,
  ROLLS,
  SRIOV,
  STATE,
} from '../names.js';

export interface Permission {
  readonly group: string;
  readonly resource: string;
  readonly verbs: readonly string[];
  /** Only the object of this name. */
  readonly name?: string;
  /** Where it is used. Only the ConfigMaps are granted by a Role: the others' namespaces may not exist. */
  readonly namespace?: string;
  readonly why: string;
  /** It is granted only with this power. */
  readonly needs?: keyof Powers;
  /** Drains work without it. */
  readonly isOptional?: boolean;
}

/** The features that need extra rights. Each is granted only when it is needed, so that an upgrade turns nothing on. */
export interface Powers {
  readonly machineHook: boolean;
  readonly surge: boolean;
  readonly waitForLoadBalancers: boolean;
  /** `remoteRolls`, or a cause that reboots or replaces. */
  readonly rolls: boolean;
  readonly replaces: boolean;
  readonly clusterApiRolls: boolean;
  readonly clusterApi: boolean;
  /** Cluster API is on, or one of its Machines still has our hook, which must always be removable. */
  readonly clusterApiHooks: boolean;
  readonly karpenter: boolean;
}

export function powersOf(config: Config, machines: readonly Machine[]): Powers {
  const { machineHook, surge, waitForLoadBalancers, machineKinds } = config;
  const clusterApi = machineKinds.includes('cluster-api');
  const clusterApiHooks = clusterApi || machines.some(({ kind, hasOurHook }) => kind === 'cluster-api' && hasOurHook);
  return {
    machineHook,
    surge,
    waitForLoadBalancers,
    rolls: carriesRolls(config),
    replaces: mayTreat('replace', config),
    clusterApiRolls: clusterApi && mayTreat('replace', config),
    clusterApi,
    clusterApiHooks,
    karpenter: machineKinds.includes('karpenter'),
  };
}

export function permissionsFor(powers: Powers): Permission[] {
  return PERMISSIONS.filter(({ needs }) => !needs || powers[needs]);
}

const CONFIG = 'config.openshift.io';
const SRIOV_GROUP = 'sriovnetwork.openshift.io';

/** All that the functions may do in the cluster. The RBAC, `doctor` and the manual come from this list. */
export const PERMISSIONS: readonly Permission[] = [
  { group: '', resource: 'nodes', verbs: ['get', 'list', 'watch'], why: 'Find a node, and see it change' },
  { group: '', resource: 'nodes', verbs: ['patch'], why: 'Record, cordon, label and taint' },
  { group: '', resource: 'nodes', verbs: ['delete'], why: "Remove a terminated instance's Node" },
  {
    group: '',
    resource: 'nodes',
    verbs: ['create'],
    why: "Free a terminated instance's volumes after its Node has gone",
  },
  {
    group: '',
    resource: 'nodes/status',
    verbs: ['patch'],
    isOptional: true,
    why: "Set DrainInProgress and Drained, and before Kubernetes 1.26 free a dead instance's volumes",
  },
  { group: '', resource: 'pods', verbs: ['list', 'watch'], why: 'See what runs on a node, and when it has gone' },
  { group: '', resource: 'pods/eviction', verbs: ['create'], why: 'Evict' },
  { group: '', resource: 'pods', verbs: ['delete'], why: "Meet a deadline, obey --force, free a dead instance's pods" },
  { group: '', resource: 'pods', verbs: ['patch'], why: 'Protect DaemonSet pods from the autoscaler, and surge' },
  { group: 'apps', resource: 'deployments', verbs: ['list', 'watch'], why: 'See a surge that has begun to its end' },
  { group: 'apps', resource: 'replicasets', verbs: ['list', 'watch'], why: 'See a surge that has begun to its end' },
  {
    group: '',
    resource: 'persistentvolumeclaims',
    verbs: ['list'],
    needs: 'surge',
    why: 'Tell which pods can run twice, with surge',
  },
  {
    group: 'networking.k8s.io',
    resource: 'networkpolicies',
    verbs: ['list'],
    needs: 'surge',
    why: 'Tell which pods would lose their rules, with surge',
  },
  {
    group: 'elbv2.k8s.aws',
    resource: 'targetgroupbindings',
    verbs: ['list'],
    needs: 'waitForLoadBalancers',
    why: 'Find the target groups, with waitForLoadBalancers',
  },
  {
    group: 'eks.amazonaws.com',
    resource: 'targetgroupbindings',
    verbs: ['list'],
    needs: 'waitForLoadBalancers',
    why: "The same for EKS Auto Mode's",
  },
  { group: '', resource: 'services', verbs: ['list'], why: 'Find those with externalTrafficPolicy: Local' },
  { group: '', resource: 'persistentvolumeclaims', verbs: ['get'], why: 'Tell which volumes belong to pods that stay' },
  { group: '', resource: 'persistentvolumes', verbs: ['get'], why: "Read a volume's zone, for plan" },
  { group: 'storage.k8s.io', resource: 'csinodes', verbs: ['list'], why: 'Read how many volumes fit a node, for plan' },
  {
    group: 'discovery.k8s.io',
    resource: 'endpointslices',
    verbs: ['list'],
    why: "Foretell a Service's outage, and see one",
  },
  { group: 'apps', resource: 'statefulsets', verbs: ['list'], why: 'Find a remedy for a budget' },
  { group: 'autoscaling', resource: 'horizontalpodautoscalers', verbs: ['list'], why: 'Find a remedy for a budget' },
  { group: 'batch', resource: 'jobs', verbs: ['list'], why: 'See whether a Job has lost a try' },
  { group: '', resource: 'events', verbs: ['create'], why: 'Tell people what happened' },
  {
    group: '',
    resource: 'namespaces',
    verbs: ['get'],
    name: MANAGED_NAMESPACE,
    why: 'Detect a managed cluster',
  },
  {
    group: '',
    resource: 'configmaps',
    verbs: ['get', 'list', 'watch', 'patch'],
    ...STATE,
    why: "Keep the pause, the freezes, the count of voluntary drains, and the sweep's position",
  },
  { group: '', resource: 'configmaps', verbs: ['get', 'patch'], ...HISTORY, why: 'Keep the history of drains' },
  {
    group: '',
    resource: 'configmaps',
    verbs: ['get'],
    ...ROLLS,
    why: 'Show unfinished rolls, and find marks that have outlived one',
  },
  {
    group: '',
    resource: 'configmaps',
    verbs: ['patch'],
    ...ROLLS,
    needs: 'rolls',
    why: "Keep a roll's progress, with remoteRolls, replaceOn or repair",
  },
  {
    group: 'coordination.k8s.io',
    resource: 'leases',
    verbs: ['get'],
    namespace: 'kube-node-lease',
    needs: 'rolls',
    why: "Read a node's heartbeat if AWS does not answer, with remoteRolls, replaceOn or repair",
  },
  {
    group: 'policy',
    resource: 'poddisruptionbudgets',
    verbs: ['list', 'watch'],
    why: 'Evict the moment that a budget allows',
  },
  {
    group: 'storage.k8s.io',
    resource: 'volumeattachments',
    verbs: ['list', 'watch'],
    why: 'Wait for volumes to detach',
  },
  {
    group: 'apps',
    resource: 'daemonsets',
    verbs: ['get'],
    name: MCO.daemonSet,
    namespace: MCO.namespace,
    why: 'Check the MCO affinity',
  },
  {
    group: 'machine.openshift.io',
    resource: 'machines',
    verbs: ['list', 'watch', 'patch'],
    namespace: MACHINE_NAMESPACE,
    why: 'Finish stuck deletions, and keep the Machine hook',
  },
  {
    group: CLUSTER_API.group,
    resource: 'machines',
    verbs: ['list', 'watch', 'patch'],
    needs: 'clusterApiHooks',
    why: "The same for Cluster API's, with cluster-api in machineKinds or while one has the Machine hook",
  },
  {
    group: 'machine.openshift.io',
    resource: 'machinesets',
    verbs: ['get', 'patch'],
    namespace: MACHINE_NAMESPACE,
    needs: 'replaces',
    why: 'Replace a Machine, with remoteRolls, replaceOn or repair',
  },
  {
    group: CLUSTER_API.group,
    resource: 'machinedeployments',
    verbs: ['get', 'patch'],
    needs: 'clusterApiRolls',
    why: "The same for Cluster API's, if machineKinds has cluster-api too",
  },
  {
    group: CLUSTER_API.group,
    resource: 'machinesets',
    verbs: ['list'],
    needs: 'clusterApiRolls',
    why: 'Tell which of them are outdated, and whether a rollout is under way',
  },
  ...(
    [
      [CLUSTER_API.group, 'machinedrainrules', "Obey Cluster API's drain rules"],
      [CLUSTER_API.group, 'clusters', "Match a rule's clusterSelector"],
      ['', 'namespaces', "Match a rule's namespaceSelector"],
      [CLUSTER_API.infrastructureGroup, 'awsmachines', 'Report one that its Machine has left behind'],
    ] as const
  ).map(
    ([group, resource, why]): Permission => ({
      group,
      resource,
      verbs: ['list'],
      needs: 'clusterApi',
      why: `${why}, with cluster-api in machineKinds`,
    }),
  ),
  {
    group: KARPENTER.group,
    resource: 'nodeclaims',
    verbs: ['list', 'watch', 'patch'],
    needs: 'karpenter',
    why: "Finish Karpenter's stuck deletions, with karpenter in machineKinds",
  },
  {
    group: CONFIG,
    resource: 'infrastructures',
    verbs: ['get'],
    name: 'cluster',
    why: "Read the cluster's name and topology",
  },
  {
    group: CONFIG,
    resource: 'clusterversions',
    verbs: ['get'],
    name: 'version',
    why: "Tell whether this release needs SR-IOV's drains turned off",
  },
  {
    group: CONFIG,
    resource: 'clusteroperators',
    verbs: ['get', 'patch'],
    name: MCO.operator,
    why: 'Note which Machines the MCO ignores',
  },
  {
    group: SRIOV_GROUP,
    resource: 'sriovoperatorconfigs',
    verbs: ['get', 'patch'],
    name: SRIOV.config,
    namespace: SRIOV.namespace,
    why: 'Set disableDrain on a single node',
  },
  {
    group: SRIOV_GROUP,
    resource: 'sriovnetworknodestates',
    verbs: ['list'],
    namespace: SRIOV.namespace,
    why: 'See an update in progress',
  },
];
