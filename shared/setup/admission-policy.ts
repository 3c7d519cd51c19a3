import {
  ACCOUNT,
  CLUSTER_API,
  DRAIN_CONDITIONS,
  HISTORY,
  KARPENTER,
  KEYS,
  OURS,
  ROLLS,
  SHIELDS,
  UPSTREAM,
} from '../names.js';
import type { Powers } from './permissions.js';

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
const IS_SURGE = '(variables.detaches || variables.putsBack)';

/** CEL for the two changes that a surge makes: the hash moves from the pod's label to our annotation, or back. */
function surgeVariables({ surge }: Powers): { name: string; expression: string }[] {
  const moves = (attached: string, detached: string): string => {
    const [labels, annotations] = [
      (object: string): string => read(object, 'metadata.labels', '{}'),
      (object: string): string => read(object, 'metadata.annotations', '{}'),
    ];
    const [label, annotation] = [`'${UPSTREAM.templateHash}'`, `'${KEYS.hash}'`];
    return [
      "request.operation == 'UPDATE' && request.resource.resource == 'pods'",
      `${label} in ${labels(attached)} && !(${annotation} in ${annotations(attached)})`,
      `!(${label} in ${labels(detached)}) && ${annotation} in ${annotations(detached)}`,
      `${labels(attached)}[${label}] == ${annotations(detached)}[${annotation}]`,
    ].join(' && ');
  };
  return [
    { name: 'detaches', expression: surge ? moves('oldObject', 'object') : 'false' },
    { name: 'putsBack', expression: moves('object', 'oldObject') },
  ];
}

/**
 * CEL that lets a surge change whether the pod's ReplicaSet is its controller. Nothing else about an object's owners
 * may change.
 */
function ownerRule(): string {
  const [after, before] = [
    read('object', 'metadata.ownerReferences', '[]'),
    read('oldObject', 'metadata.ownerReferences', '[]'),
  ];
  const isFlipped =
    "was.kind == 'ReplicaSet' && now.size() == was.size() && now.all(field, field == 'controller' ? now.controller == variables.putsBack : field in was && now[field] == was[field])";
  return `${after} == ${before} || (${IS_SURGE} && ${after}.size() == ${before}.size() && ${before}.all(was, ${after}.exists(now, now == was || (${isFlipped}))))`;
}
/** CEL for "this key is one of a roll's shields". It may be set only by functions that carry rolls on, but one of ours may always be removed. */
function isShield(keys: readonly string[], path: string, { rolls }: Powers): string {
  const isRemoval = `!(key in ${read('object', path, '{}')}) && '${KEYS.roll}' in ${read('oldObject', 'metadata.annotations', '{}')}`;
  return `(${IS_NODE} && key in ${list(keys)} && ${rolls ? 'true' : isRemoval})`;
}

const isTurnTaint = `taint.key == '${KEYS.awaitsTurn}' && taint.effect == 'PreferNoSchedule'`;

function taintRule({ rolls }: Powers): string {
  const others = (object: string): string => `${otherTaints(object)}.filter(taint, !(${isTurnTaint}))`;
  const addsNone = `${read('object', 'spec.taints', '[]')}.all(taint, !(${isTurnTaint}) || taint in ${read('oldObject', 'spec.taints', '[]')})`;
  return `request.resource.resource != 'nodes' || (${others('object')} == ${others('oldObject')}${rolls ? '' : ` && ${addsNone}`})`;
}

const otherTaints = (object: string): string =>
  `${read(object, 'spec.taints', '[]')}.filter(taint, !(taint.key == '${UPSTREAM.outOfService}' && ` +
  `taint.effect == 'NoSchedule' && has(taint.value) && taint.value == '${OURS}'))`;
const isIn = (group: string): string => `request.resource.group == '${group}'`;
const IS_NODE = "request.resource.resource == 'nodes'";
const OPENSHIFT = 'machine.openshift.io';
const finalizersBut = (object: string, name: string): string =>
  `${read(object, 'metadata.finalizers', '[]')}.filter(name, name != '${name}')`;

/** CEL for "this finalizer, and no other, is taken from an object that is being deleted". */
function removesOnly(where: string, name: string): string {
  return `(${where} && has(oldObject.metadata.deletionTimestamp) && ${read('object', 'metadata.finalizers', '[]')} == ${finalizersBut('oldObject', name)})`;
}

function finalizerRule({ clusterApi, karpenter }: Powers): string {
  return [
    unchanged('metadata.finalizers'),
    `(${IS_NODE} && ${finalizersBut('object', KEYS.volumes)} == ${finalizersBut('oldObject', KEYS.volumes)})`,
    removesOnly(isIn(OPENSHIFT), UPSTREAM.machineFinalizer),
    ...(clusterApi ? [removesOnly(isIn(CLUSTER_API.group), CLUSTER_API.finalizer)] : []),
    ...(karpenter ? [removesOnly(`(${IS_NODE} || ${isIn(KARPENTER.group)})`, KARPENTER.finalizer)] : []),
  ].join(' || ');
}

function annotationRule(powers: Powers): string {
  const { clusterApi, karpenter, machineHook, rolls, replaces } = powers;
  const [now, before] = [read('object', 'metadata.annotations', '{}'), read('oldObject', 'metadata.annotations', '{}')];
  const keysOf = (group: string, keys: readonly string[]): string => `(${isIn(group)} && key in ${list(keys)})`;
  const mayAddHook = clusterApi && machineHook;
  return [
    `(${OWN_KEY} && (key != '${KEYS.hash}' || ${IS_SURGE}))`,
    byResource({ pods: [UPSTREAM.enableDaemonSetEviction] }),
    isShield(SHIELDS.annotations, 'metadata.annotations', powers),
    `((${keysOf(CLUSTER_API.group, [SHIELDS.machine, CLUSTER_API.deleteMachine])} || ${keysOf(OPENSHIFT, [UPSTREAM.deleteMachine])}) && (key in ${before} ? !(key in ${now}) && ${before}[key].startsWith('${OURS}/') : (key == '${SHIELDS.machine}' ? ${rolls} : ${replaces})))`,
    keysOf(OPENSHIFT, [UPSTREAM.excludeNodeDraining]),
    `(${keysOf(CLUSTER_API.group, [CLUSTER_API.ourHook])} && ${mayAddHook ? 'true' : `!(key in ${now})`})`,
    ...(clusterApi ? [keysOf(CLUSTER_API.group, [CLUSTER_API.excludeDrain, CLUSTER_API.excludeVolumeWait])] : []),
    ...(karpenter ? [keysOf(KARPENTER.group, [KARPENTER.terminationTime])] : []),
  ].join(' || ');
}

/** Our own pre-drain hook may always be removed from an OpenShift Machine, but added only when `machineHook` is on. */
function hookRule({ machineHook }: Powers): string {
  const hooks = (object: string, stage: string): string =>
    `(has(${object}.spec.lifecycleHooks) && has(${object}.spec.lifecycleHooks.${stage}) ? ${object}.spec.lifecycleHooks.${stage} : [])`;
  const others = (object: string): string => `${hooks(object, 'preDrain')}.filter(hook, hook.name != '${OURS}')`;
  const hasOurs = (object: string): string => `${hooks(object, 'preDrain')}.exists(hook, hook.name == '${OURS}')`;
  const keepsOthers = `${others('object')} == ${others('oldObject')} && ${hooks('object', 'preTerminate')} == ${hooks('oldObject', 'preTerminate')}`;
  return `!(${isIn(OPENSHIFT)}) || (${keepsOthers}${machineHook ? '' : ` && (!${hasOurs('object')} || ${hasOurs('oldObject')})`})`;
}

function statusRule(): string {
  const others = (object: string): string =>
    `${read(object, 'status.conditions', '[]')}.filter(condition, !(condition.type in ${list(DRAIN_CONDITIONS)}))`;
  const mayChange = "key == 'conditions' || (key == 'volumesInUse' && !has(object.status.volumesInUse))";
  return `!(${IS_NODE}) || (${differOnlyIn('status', mayChange)} && ${others('object')} == ${others('oldObject')})`;
}

const updateRules = (powers: Powers): readonly (readonly [message: string, expression: string])[] => [
  [
    "change only its own labels, and take a pod's hash away only with surge",
    differOnlyIn(
      'metadata.labels',
      `(${IS_NODE} && (${OWN_KEY} || key in ${list([KEYS.seal, UPSTREAM.excludeFromBalancers])})) || (key == '${UPSTREAM.templateHash}' && ${IS_SURGE}) || ${isShield(SHIELDS.labels, 'metadata.labels', powers)}`,
    ),
  ],
  ['change only its own annotations', differOnlyIn('metadata.annotations', annotationRule(powers))],
  [
    "change only a node's cordon and taints, a Machine's hooks, an owner's replicas, and SR-IOV's disableDrain",
    differOnlyIn(
      'spec',
      `${byResource({ nodes: ['unschedulable', 'taints'], sriovoperatorconfigs: ['disableDrain'], machinesets: ['replicas'], machinedeployments: ['replicas'] })} || (${isIn(OPENSHIFT)} && key == 'lifecycleHooks')`,
    ),
  ],
  [
    'change the number of replicas only by one',
    `!(request.resource.resource in ['machinesets', 'machinedeployments']) || ${read('object', 'spec.replicas', '1')} - ${read('oldObject', 'spec.replicas', '1')} in [-1, 0, 1]`,
  ],
  ['change only its own hook, and add that only with machineHook', hookRule(powers)],
  ['change only its own taint', taintRule(powers)],
  ["change in a node's status only the conditions of a drain, and clear its mounts", statusRule()],
  [
    "change only its own finalizer, and remove a machine controller's once its object is being deleted",
    finalizerRule(powers),
  ],
  ['change no owner, but for a surge', ownerRule()],
  [
    'change no data but that of its history and its rolls',
    [
      `(request.name in ${list([HISTORY.name, ...(powers.rolls ? [ROLLS.name] : [])])} || ${unchanged('data')})`,
      unchanged('binaryData'),
      unchanged('immutable'),
    ].join(' && '),
  ],
];

/** CEL for a Node that can take no pod, and that claims nothing but a name and an instance. */
const IS_EMPTY_NODE = [
  read('object', 'spec.unschedulable', 'false'),
  `${read('object', 'spec.taints', '[]')}.size() > ${otherTaints('object')}.size()`,
  ...['labels', 'annotations', 'finalizers', 'ownerReferences'].map((field) => `!has(object.metadata.${field})`),
  "object.spec.all(key, key in ['providerID', 'unschedulable', 'taints'])",
  ...['conditions', 'addresses', 'capacity', 'allocatable'].map((field) => `!has(object.status.${field})`),
].join(' && ');

/** RBAC can only allow or deny a whole patch. This policy narrows it to the fields that drainward needs. */
export function admissionPolicySpec(powers: Powers): object {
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
        rule('', ['nodes', 'nodes/status', 'pods', 'configmaps']),
        rule('', ['pods'], ['DELETE']),
        rule('', ['nodes'], ['CREATE']),
        rule(OPENSHIFT, ['machines', 'machinesets']),
        rule(CLUSTER_API.group, ['machines', 'machinedeployments']),
        rule(KARPENTER.group, ['nodeclaims']),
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
    variables: surgeVariables(powers),
    validations: [
      ...updateRules(powers).map(([message, expression]) => ({
        expression: `request.operation != 'UPDATE' || (${expression})`,
        message: `drainward may ${message}`,
        reason: 'Forbidden',
      })),
      {
        expression: `request.operation != 'CREATE' || (${IS_EMPTY_NODE})`,
        message: 'drainward may create only an empty Node that is cordoned and out of service',
        reason: 'Forbidden',
      },
      {
        expression: `request.operation != 'DELETE' || !${read('oldObject', 'metadata.ownerReferences', '[]')}.exists(owner, owner.kind == 'DaemonSet')`,
        message: 'drainward may delete no DaemonSet pod',
        reason: 'Forbidden',
      },
    ],
  };
}
