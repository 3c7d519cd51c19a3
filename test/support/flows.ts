import { envelope, spotWarningEvent, stateChangeEvent } from '../../sandbox/aws/events.js';
import { CLUSTER_TAGS } from '../../sandbox/builders/nodes.js';
import { BEHAVIOUR } from '../../sandbox/simulators/kubelets.js';
import { hintEvent } from '../../shared/events/types.js';

export const FLOW_CONFIG = {
  clusterName: 'sandbox',
  stuckAfter: '0s',
  overdueAfter: '1s',
  takeOverAfter: '0s',
  maxVoluntaryDrains: '100%',
};

/** Each flow does to a staged node what sets it off, and gives the event that says so. */
export const FLOWS = {
  hook: ({ aws }, node) => aws.scaleIn(node.instanceId)[0],
  spot: (_, node) => spotWarningEvent(node.instanceId),
  'dead-instance'({ aws }, node) {
    aws.setState(node.instanceId, 'terminated');
    return stateChangeEvent(node.instanceId, 'terminated');
  },
  async 'stuck-machine'({ openshift }, node) {
    await openshift.deleteMachine(await openshift.addMachine({ node, name: node.name }));
    const { source, type, detail } = hintEvent(
      { cause: 'stuck-machine', occurrence: '1', instanceId: node.instanceId },
      'sandbox',
    );
    return envelope(source, type, detail);
  },
};

/** These add writes of their own to a flow above, whose end they share. */
export const VARIANTS = {
  /** Skipping the drain of a silent node claims a place first. */
  'silent-machine': {
    of: 'stuck-machine',
    prepare: ({ kubelets }, node) => kubelets.setHealth(node.name, 'silent'),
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
export async function prepareFlows({ aws, nodes }) {
  aws.addGroup({ name: 'workers', tags: CLUSTER_TAGS, hooks: [{ name: 'drainward' }, { name: 'other' }] });
  await nodes.addMany(2);
}

/** A node with a CSI plugin, a database on a volume, and a pod of a later tier. */
export async function stageNode({ add, nodes }, flow, { name = undefined, stopMs = 200, grace = 30 } = {}) {
  const [node, claim] = await Promise.all([nodes.add({ name }), add.claim()]);
  const on = node.name;
  const annotations = { [BEHAVIOUR.csiPlugin]: 'true', 'cluster-autoscaler.kubernetes.io/enable-ds-eviction': 'false' };
  await Promise.all([
    add.pod({ name: `${on}-plugin`, on, owner: { kind: 'DaemonSet' }, annotations }),
    add.pod({
      name: `${on}-db`,
      on,
      claims: [claim],
      stopMs,
      grace,
      ...(flow === 'stuck-machine' && { wedged: true, grace: 1 }),
    }),
    add.pod({
      name: `${on}-late`,
      on,
      grace: flow === 'stuck-machine' ? 1 : 30,
      annotations: { 'drainward/order': 'last' },
    }),
  ]);
  return node;
}

/** All that a flow leaves behind, with no name or time in it. */
export async function endState({ api, aws, view, openshift }, { name, instanceId }) {
  const node = await api.find('nodes', name);
  const { state, openActions } = aws.instance(instanceId);
  const record = JSON.parse(node?.metadata.annotations['drainward/record'] ?? '{}');
  return {
    node: node && {
      isCordoned: node.spec.unschedulable === true,
      exclusion: node.metadata.labels['node.kubernetes.io/exclude-from-external-load-balancers'],
      causes: record.causes?.map((cause) => `${cause.kind} ${cause.state}`),
    },
    // The pod garbage collector takes a deleted Node's plugin when it likes.
    pods: view
      .podsOn(name)
      .filter(({ status }) => status?.phase !== 'Succeeded')
      .map(({ metadata }) => metadata.name.replace(`${name}-`, ''))
      .filter((pod) => node || pod !== 'plugin'),
    attachments: view.attachments.all().filter(({ spec }) => spec.nodeName === name).length,
    hasMachine: openshift.machine(name) !== undefined,
    state,
    openHooks: openActions.map(({ hook }) => hook),
  };
}

const drained = (kind, openHooks) => ({
  node: { isCordoned: true, exclusion: 'drainward', causes: [`${kind} drained`] },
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
};
