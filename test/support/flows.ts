import { keyOf } from '../../sandbox/api/objects.js';
import { envelope, spotWarningEvent, stateChangeEvent } from '../../sandbox/aws/events.js';
import { CLUSTER_TAGS } from '../../sandbox/builders/nodes.js';
import { BEHAVIOUR } from '../../sandbox/simulators/kubelets.js';
import { waitFor } from '../../sandbox/wait.js';
import { hintEvent } from '../../shared/events/types.js';

export const FLOW_CONFIG = {
  clusterName: 'sandbox',
  stuckAfter: '0s',
  overdueAfter: '1s',
  takeOverAfter: '0s',
  maxVoluntaryDrains: '100%',
  machineHook: true,
  surge: true,
  machineKinds: ['openshift', 'cluster-api', 'karpenter'],
};
export const FLOW_SANDBOX = { openshift: true, otherMachines: 'v1beta2' };

const FINISHED_BY_US = ['stuck-machine', 'cluster-api', 'karpenter'];

/** A Machine that our hook holds is not stuck. */
export function configFor(flow) {
  if (flow === 'fence') return { ...FLOW_CONFIG, fenceAfter: '0s' };
  return flow === 'machine-deletion' ? { ...FLOW_CONFIG, stuckAfter: '1h' } : FLOW_CONFIG;
}

async function deleteMachine({ machines }, node, cause = 'stuck-machine') {
  await machines.delete(node.name);
  return hintFor(node, cause);
}

export function hintFor(node, cause) {
  const { source, type, detail } = hintEvent({ cause, occurrence: '1', instanceId: node.instanceId }, 'sandbox');
  return envelope(source, type, detail);
}

/** Each flow does to a staged node what sets it off, and gives the event that says so. */
export const FLOWS = {
  hook: ({ aws }, node) => aws.scaleIn(node.instanceId)[0],
  spot: (_, node) => spotWarningEvent(node.instanceId),
  'dead-instance'({ aws }, node) {
    aws.setState(node.instanceId, 'terminated');
    return stateChangeEvent(node.instanceId, 'terminated');
  },
  async 'stuck-machine'(sandbox, node) {
    await sandbox.openshift.addMachine({ node, name: node.name });
    return deleteMachine(sandbox, node);
  },
  async 'machine-deletion'(sandbox, node) {
    const hooks = { preDrain: [{ name: 'drainward', owner: 'drainward' }] };
    await sandbox.openshift.addMachine({ node, name: node.name, hooks });
    return deleteMachine(sandbox, node, 'machine-deletion');
  },
  async 'cluster-api'(sandbox, node) {
    await sandbox.machines.addClusterApiMachine(node, { name: node.name });
    return deleteMachine(sandbox, node);
  },
  async karpenter(sandbox, node) {
    await sandbox.machines.addNodeClaim(node, { name: node.name });
    return deleteMachine(sandbox, node);
  },
  surge: ({ aws }, node) => aws.scaleIn(node.instanceId)[0],
  async fence({ kubelets }, node) {
    await kubelets.setHealth(node.name, 'silent');
    return hintFor(node, 'fence');
  },
};

/** These add writes of their own to a flow above, whose end they share. */
export const VARIANTS = {
  /** Skipping the drain of a silent node claims a place first. */
  'silent-machine': {
    of: 'stuck-machine',
    prepare: ({ kubelets }, node) => kubelets.setHealth(node.name, 'silent'),
  },
  /** A Node that has gone before its volumes is created again. */
  'lost-node': {
    of: 'dead-instance',
    async prepare({ api, kubelets, view }, { name }) {
      await waitFor(() => view.nodes.get(name).status.volumesInUse?.length);
      await kubelets.setHealth(name, 'silent');
      await api.delete('nodes', name);
    },
  },
  /** Our hook cannot be removed from a Machine that no longer validates, so rung 3 ends it. */
  'invalid-machine': {
    of: 'machine-deletion',
    async prepare({ api, openshift }) {
      if (!(await api.find('infrastructures', 'cluster'))) await openshift.describe();
      openshift.retiredTypes.add('m6i.xlarge');
    },
  },
  /** The hook wipes what an earlier drain wrote down about returning pods. */
  'hook after a drain': {
    of: 'hook',
    async prepare({ api, add }, { name, uid }) {
      const cordon = { at: new Date(), ours: true, chased: { owner: ['pod'] }, chasedFor: ['manual earlier'] };
      const annotations = { 'drainward/record': JSON.stringify({ version: 1, uid, causes: [], cordon }) };
      await add.pod({ name: `${name}-returned`, on: name, toleratesAll: true, owner: { uid: 'owner' } });
      await api.patch('nodes', name, { metadata: { annotations }, spec: { unschedulable: true } });
    },
  },
};

/** Another owner's hook keeps a released instance running, so that the end state holds still. */
export async function prepareFlows({ aws, nodes, openshift, history }, spares = 2) {
  // The controller works only on the Machines that began with our hook. Every other is stuck.
  openshift.machineController.start(
    (machine) => history.changes('machines', keyOf(machine))[0].object.spec.lifecycleHooks !== undefined,
  );
  aws.addGroup({ name: 'workers', tags: CLUSTER_TAGS, hooks: [{ name: 'drainward' }, { name: 'other' }] });
  await nodes.addMany(spares, { labels: { spare: 'true' } });
}

/** A lone replica whose budget never lets it go. Its replacement can land only on a spare node. */
async function addLoneReplica({ add }, on) {
  const term = (key, value) => ({ matchExpressions: [{ key, operator: 'In', values: [value] }] });
  const here = term('kubernetes.io/hostname', on);
  const nodeAffinity = {
    requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [here, term('spare', 'true')] },
    preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference: here }],
  };
  await add.deployment({ name: `${on}-lone`, startMs: 300, spec: { affinity: { nodeAffinity } } });
  await add.budget({ name: `${on}-lone`, minAvailable: 1 });
}

/** A node with a CSI plugin, a database on a volume, and a pod of a later tier. */
export async function stageNode({ add, nodes }, flow, { name = undefined, stopMs = 200, grace = 30 } = {}) {
  // Auto Scaling would terminate a fenced instance.
  const instance = flow === 'fence' ? { group: undefined } : {};
  const [node, claim] = await Promise.all([nodes.add({ name, instance }), add.claim()]);
  const on = node.name;
  const annotations = { [BEHAVIOUR.csiPlugin]: 'true', 'cluster-autoscaler.kubernetes.io/enable-ds-eviction': 'false' };
  await Promise.all([
    flow === 'surge' && addLoneReplica({ add }, on),
    add.pod({ name: `${on}-plugin`, on, owner: { kind: 'DaemonSet' }, annotations }),
    add.pod({
      name: `${on}-db`,
      on,
      claims: [claim],
      stopMs,
      grace,
      ...(FINISHED_BY_US.includes(flow) && { wedged: true, grace: 1 }),
    }),
    add.pod({
      name: `${on}-late`,
      on,
      grace: FINISHED_BY_US.includes(flow) ? 1 : 30,
      annotations: { 'drainward/order': 'last' },
    }),
  ]);
  return node;
}

/** All that a flow leaves behind, with no name or time in it. */
export async function endState({ api, aws, view, machines }, { name, instanceId }) {
  const node = await api.find('nodes', name);
  const { state, openActions } = aws.instance(instanceId);
  const record = JSON.parse(node?.metadata.annotations['drainward/record'] ?? '{}');
  return {
    node: node && {
      isCordoned: node.spec.unschedulable === true,
      exclusion: node.metadata.labels['node.kubernetes.io/exclude-from-external-load-balancers'],
      conditions: node.status.conditions.map(({ type }) => type).filter((type) => type.startsWith('Drain')),
      causes: record.causes?.map((cause) => `${cause.kind} ${cause.state}`).sort(),
    },
    // The pod garbage collector takes a deleted Node's plugin when it likes.
    pods: view
      .podsOn(name)
      .filter(({ status }) => status?.phase !== 'Succeeded')
      .map(({ metadata }) => metadata.name.replace(`${name}-`, ''))
      .filter((pod) => node || pod !== 'plugin'),
    attachments: view.attachments.all().filter(({ spec }) => spec.nodeName === name).length,
    hasMachine: machines.find(name) !== undefined,
    state,
    openHooks: openActions.map(({ hook }) => hook),
  };
}

const drained = (kind, openHooks) => ({
  node: { isCordoned: true, exclusion: 'drainward', conditions: ['Drained'], causes: [`${kind} drained`] },
  pods: ['plugin'],
  attachments: 0,
  hasMachine: false,
  state: 'running',
  openHooks,
});
const gone = { node: undefined, pods: [], attachments: 0, hasMachine: false, state: 'terminated', openHooks: [] };

export const END_STATES = {
  hook: drained('hook', ['other']),
  spot: drained('spot', []),
  'dead-instance': gone,
  'stuck-machine': gone,
  'machine-deletion': gone,
  'cluster-api': gone,
  karpenter: gone,
  surge: drained('hook', ['other']),
  fence: {
    ...drained('fence', []),
    node: {
      isCordoned: true,
      exclusion: 'drainward',
      conditions: [],
      causes: ['dead-instance drained', 'fence drained'],
    },
    state: 'stopped',
  },
};
