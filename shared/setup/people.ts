import { HISTORY, MANAGED_NAMESPACE, ROLLS, STATE } from '../names.js';
import type { Permission, Powers } from './permissions.js';
import { permissionsFor } from './permissions.js';

/** A ClusterRole for the people who run the CLI. `install` binds it to nobody. */
export const ROLE_FOR_PEOPLE = 'drainward-operator';

type Right = Omit<Permission, 'why'>;

/** What plan, check, drain, roll, finish, fence, undo, pause, resume, status, history and kubectl safe-drain need. */
const RIGHTS: readonly Right[] = [
  { group: '', resource: 'nodes', verbs: ['get', 'list', 'watch', 'patch', 'delete'] },
  { group: '', resource: 'pods', verbs: ['list', 'watch', 'patch', 'delete'] },
  { group: '', resource: 'pods/eviction', verbs: ['create'] },
  { group: '', resource: 'services', verbs: ['list'] },
  { group: '', resource: 'persistentvolumeclaims', verbs: ['get', 'list'] },
  { group: '', resource: 'persistentvolumes', verbs: ['get', 'list'] },
  { group: '', resource: 'events', verbs: ['create'] },
  { group: '', resource: 'namespaces', verbs: ['get'], name: MANAGED_NAMESPACE },
  { group: '', resource: 'configmaps', verbs: ['get', 'list', 'watch', 'patch'], name: STATE.name },
  { group: '', resource: 'configmaps', verbs: ['get', 'patch'], name: ROLLS.name },
  { group: '', resource: 'configmaps', verbs: ['get', 'patch'], name: HISTORY.name },
  { group: 'apps', resource: 'deployments', verbs: ['list', 'watch'] },
  { group: 'apps', resource: 'replicasets', verbs: ['list', 'watch'] },
  { group: 'apps', resource: 'statefulsets', verbs: ['list'] },
  { group: 'autoscaling', resource: 'horizontalpodautoscalers', verbs: ['list'] },
  { group: 'batch', resource: 'jobs', verbs: ['list'] },
  { group: 'apps', resource: 'daemonsets', verbs: ['get'] },
  { group: 'coordination.k8s.io', resource: 'leases', verbs: ['get'] },
  { group: 'policy', resource: 'poddisruptionbudgets', verbs: ['list', 'watch'] },
  { group: 'networking.k8s.io', resource: 'networkpolicies', verbs: ['list'] },
  { group: 'discovery.k8s.io', resource: 'endpointslices', verbs: ['list'] },
  { group: 'storage.k8s.io', resource: 'csinodes', verbs: ['list'] },
  { group: 'storage.k8s.io', resource: 'volumeattachments', verbs: ['list', 'watch'] },
];

/** People need the same rights to these resources as the functions do, under the same configuration keys. */
const SHARED = [
  'nodes/status',
  'machines',
  'machinesets',
  'machinedeployments',
  'nodeclaims',
  'targetgroupbindings',
  'infrastructures',
  'clusteroperators',
];

export function rightsOfPeople(powers: Powers): Right[] {
  return [
    ...RIGHTS,
    ...permissionsFor(powers).filter(({ resource, needs }) => SHARED.includes(resource) || needs === 'clusterApi'),
  ];
}
