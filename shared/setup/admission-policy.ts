import { ACCOUNT, OURS, UPSTREAM } from '../names.js';

export const ACCOUNT_USER = `system:serviceaccount:${ACCOUNT.namespace}:${ACCOUNT.name}`;

const list = (items: readonly string[]): string => JSON.stringify(items);
const read = (object: string, path: string, empty: string): string =>
  `(has(${object}.${path}) ? ${object}.${path} : ${empty})`;
const unchanged = (path: string): string => `${read('object', path, '[]')} == ${read('oldObject', path, '[]')}`;

/** CEL that holds when two maps differ only in the keys for which `isAllowed` holds. */
function differOnlyIn(path: string, isAllowed: string): string {
  const [after, before] = [read('object', path, '{}'), read('oldObject', path, '{}')];
  return (
    `${after}.all(key, ${isAllowed} || (key in ${before} && ${before}[key] == ${after}[key])) && ` +
    `${before}.all(key, ${isAllowed} || key in ${after})`
  );
}

/** CEL for "this key is one of those that this resource allows". */
function byResource(allowed: Record<string, readonly string[]>): string {
  return Object.entries(allowed)
    .map(([resource, keys]) => `(request.resource.resource == '${resource}' && key in ${list(keys)})`)
    .join(' || ');
}

const OWN_KEY = `key.startsWith('${OURS}/')`;
const otherTaints = (object: string): string =>
  `${read(object, 'spec.taints', '[]')}.filter(taint, !(taint.key == '${UPSTREAM.outOfService}' && ` +
  `taint.effect == 'NoSchedule' && has(taint.value) && taint.value == '${OURS}'))`;
const lessMachineFinalizer = `${read('oldObject', 'metadata.finalizers', '[]')}.filter(name, name != '${UPSTREAM.machineFinalizer}')`;

const UPDATES: readonly (readonly [message: string, expression: string])[] = [
  [
    'change only its own labels',
    differOnlyIn(
      'metadata.labels',
      `request.resource.resource == 'nodes' && (${OWN_KEY} || key == '${UPSTREAM.excludeFromBalancers}')`,
    ),
  ],
  [
    'change only its own annotations',
    differOnlyIn(
      'metadata.annotations',
      `${OWN_KEY} || ${byResource({ pods: [UPSTREAM.enableDaemonSetEviction], machines: [UPSTREAM.excludeNodeDraining] })}`,
    ),
  ],
  [
    "change only a node's cordon and taints, and SR-IOV's disableDrain",
    differOnlyIn('spec', byResource({ nodes: ['unschedulable', 'taints'], sriovoperatorconfigs: ['disableDrain'] })),
  ],
  [
    'change only its own taint',
    `request.resource.resource != 'nodes' || ${otherTaints('object')} == ${otherTaints('oldObject')}`,
  ],
  [
    "remove only the machine controller's finalizer, from a deleting Machine",
    `${unchanged('metadata.finalizers')} || (request.resource.resource == 'machines' && has(oldObject.metadata.deletionTimestamp) && ` +
      `${read('object', 'metadata.finalizers', '[]')} == ${lessMachineFinalizer})`,
  ],
  [
    'change no owner and no data',
    ['metadata.ownerReferences', 'data', 'binaryData', 'immutable'].map(unchanged).join(' && '),
  ],
];

/** RBAC can only allow a patch whole. This narrows it to the fields that drainward has a use for. */
export function admissionPolicySpec(): object {
  const rule = (group: string, resources: string[], operations = ['UPDATE']): object => ({
    apiGroups: [group],
    apiVersions: ['*'],
    operations,
    resources,
  });
  return {
    failurePolicy: 'Fail',
    matchConstraints: {
      resourceRules: [
        rule('', ['nodes', 'pods', 'configmaps']),
        rule('', ['pods'], ['DELETE']),
        rule('machine.openshift.io', ['machines']),
        rule('config.openshift.io', ['clusteroperators']),
        rule('sriovnetwork.openshift.io', ['sriovoperatorconfigs']),
      ],
    },
    matchConditions: [
      {
        name: 'is-drainward',
        expression: `request.userInfo.username == '${ACCOUNT_USER}' || (has(request.userInfo.groups) && '${ACCOUNT.group}' in request.userInfo.groups)`,
      },
    ],
    validations: [
      ...UPDATES.map(([message, expression]) => ({
        expression: `request.operation != 'UPDATE' || (${expression})`,
        message: `drainward may ${message}`,
        reason: 'Forbidden',
      })),
      {
        expression: `request.operation != 'DELETE' || !${read('oldObject', 'metadata.ownerReferences', '[]')}.exists(owner, owner.kind == 'DaemonSet')`,
        message: 'drainward may delete no DaemonSet pod',
        reason: 'Forbidden',
      },
    ],
  };
}
