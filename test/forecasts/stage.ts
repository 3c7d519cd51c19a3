import { hasCondition, isReady } from '../../sandbox/api/objects.js';
import { podTemplate } from '../../sandbox/builders/pod-template.js';
import { BEHAVIOUR } from '../../sandbox/simulators/kubelets.js';
import { DRIVER, volumeName } from '../../sandbox/simulators/volume-names.js';
import { waitFor } from '../../sandbox/wait.js';
import { GPU, HOST, RULES, ZONE } from './clusters.js';

export const WAIT = { timeoutMs: 180_000 };

export const podsIn = ({ view }, namespace) =>
  view.pods.all().filter(({ metadata }) => metadata.namespace === namespace);
export const isUnschedulable = (pod) => !pod.spec.nodeName && hasCondition(pod, 'PodScheduled', 'False');
export const isDetached = ({ metadata }) => metadata.annotations?.['drainward/hash'] !== undefined;

/** Whether the workload's controller, the scheduler and the kubelets have all done what they can for it. */
export function hasSettled({ app, replicas, isStateful }, pods) {
  const own = pods.filter(({ metadata }) => metadata.labels.app === app);
  if (own.some((pod) => pod.metadata.deletionTimestamp || !(isReady(pod) || isUnschedulable(pod)))) return false;
  if (!isStateful) return own.filter((pod) => !isDetached(pod)).length === replicas;
  // A StatefulSet makes no pod while one with a lower number is not Ready.
  const inOrder = Array.from({ length: replicas }, (_, at) => own.find((pod) => pod.metadata.name === `${app}-${at}`));
  const firstGap = inOrder.findIndex((pod) => !pod || !isReady(pod));
  return (firstGap < 0 && own.length === replicas) || inOrder[firstGap] !== undefined;
}

/** What every cluster of a batch needs. */
export async function stageCommon({ api }) {
  const heavy = { metadata: { name: 'heavy' }, handler: 'heavy', overhead: { podFixed: { cpu: '1' } } };
  await api.request('POST', '/apis/node.k8s.io/v1/runtimeclasses', heavy);
  const plugin = { name: 'ebs-csi-node', toleratesAll: true, annotations: { [BEHAVIOUR.csiPlugin]: 'true' } };
  const template = podTemplate({ ...plugin, spec: { nodeSelector: { volumes: 'true' } } });
  const spec = { selector: { matchLabels: template.metadata.labels }, template };
  await api.create('daemonsets', { metadata: { name: plugin.name }, spec });
}

/** A cluster is a pool of nodes and a namespace whose pods select that pool, so that many share one control plane. */
export async function stageCluster(sandbox, cluster) {
  const { name, mode } = cluster;
  await sandbox.add.namespace(name);
  const hasVolumes = cluster.workloads.some(({ rule }) => RULES[rule]({}).volume);
  const nodes = await Promise.all(
    cluster.nodes.map((node, at) => stageNode(sandbox, name, { ...node, hasVolumes }, at)),
  );
  const hasPlugin = (node) => sandbox.view.podsOn(node.name).some(isReady);
  await waitFor(() => !hasVolumes || nodes.every(hasPlugin), WAIT);
  const workloads = [];
  for (const workload of cluster.workloads)
    workloads.push(await stageWorkload(sandbox, name, nodes, workload, workloads.length));

  const budgets =
    mode === 'one budget'
      ? [{ name: 'all', selector: {}, maxUnavailable: 1 }]
      : workloads.filter(({ budget, running }) => budget && running > 0).map(budgetFor);
  for (const { name: budget, ...spec } of budgets)
    await sandbox.api.create('poddisruptionbudgets', { metadata: { name: budget, namespace: name }, spec });
  const load = (node) => podsIn(sandbox, name).filter(({ spec }) => spec.nodeName === node.name).length;
  const targets = nodes
    .toSorted((a, b) => load(b) - load(a))
    .slice(0, mode === 'together' && nodes.length > 2 ? 2 : 1)
    .map((node) => node.name);
  return { ...cluster, workloads, budgets, targets };
}

function budgetFor({ app, budget, running }) {
  const spec = {
    'one at a time': { maxUnavailable: 1 },
    'two at a time': { maxUnavailable: 2 },
    'keep one': { minAvailable: 1 },
    'keep all': { minAvailable: running },
  }[budget];
  return { name: app, selector: { matchLabels: { app } }, ...spec };
}

async function stageNode({ api, nodes }, pool, { zone, cpu, pods, gpus, attachments, isTainted, hasVolumes }, at) {
  const name = `${pool}-${at}`;
  const drivers = [{ name: DRIVER, nodeID: name, allocatable: { count: attachments } }];
  if (hasVolumes)
    await api.request('POST', '/apis/storage.k8s.io/v1/csinodes', { metadata: { name }, spec: { drivers } });
  const labels = { pool, volumes: String(hasVolumes), [HOST]: name, [ZONE]: `us-east-1${zone}` };
  await nodes.add({
    name,
    labels,
    taints: isTainted && [{ key: 'reserved', effect: 'NoSchedule' }],
    allocatable: { cpu: String(cpu), pods: String(pods), [GPU]: String(gpus) },
  });
  return { name, labels };
}

async function stageClaim({ api }, namespace, name, key, { labels }) {
  const volume = volumeName(name);
  const shared = { accessModes: ['ReadWriteOnce'], storageClassName: '' };
  const term = { matchExpressions: [{ key, operator: 'In', values: [labels[key]] }] };
  await api.create('persistentvolumes', {
    metadata: { name: volume },
    spec: {
      ...shared,
      capacity: { storage: '1Gi' },
      csi: { driver: DRIVER, volumeHandle: volume },
      claimRef: { namespace, name },
      nodeAffinity: labels[key] && { required: { nodeSelectorTerms: [term] } },
    },
  });
  const spec = { ...shared, volumeName: volume, resources: { requests: { storage: '1Gi' } } };
  await api.create('persistentvolumeclaims', { metadata: { name, namespace }, spec });
  const isBound = async () =>
    (await api.get('persistentvolumeclaims', `${namespace}/${name}`)).status.phase === 'Bound';
  await waitFor(isBound, WAIT);
}

async function stageWorkload(sandbox, namespace, nodes, wanted, at) {
  const app = `${namespace}-w${at}`;
  const other = `${namespace}-w${Math.max(0, at - 1)}`;
  const { main, volume, affinity, ...rest } = RULES[wanted.rule]({ app, other });
  const workload = { ...wanted, app, isStateful: Boolean(wanted.isStateful || volume) };
  const { replicas, likes, cpu, isStateful } = workload;
  const liked = nodes.toSorted((a, b) => likes[nodes.indexOf(b)] - likes[nodes.indexOf(a)]);
  const claimFor = (_, n) => stageClaim(sandbox, namespace, `data-${app}-${n}`, volume, liked[n < 2 ? 0 : 1]);
  await Promise.all(Array.from({ length: volume ? replicas : 0 }, claimFor));

  const preferredDuringSchedulingIgnoredDuringExecution = nodes.map(({ name }, n) => ({
    weight: likes[n],
    preference: { matchExpressions: [{ key: HOST, operator: 'In', values: [name] }] },
  }));
  const spec = {
    nodeSelector: { pool: namespace },
    affinity: { ...affinity, nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution } },
    containers: [{ name: 'main', image: 'none', resources: { requests: { cpu: String(cpu) } }, ...main }],
    ...rest,
  };
  const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const resource = isStateful ? 'statefulsets' : 'deployments';
  await sandbox.api.create(resource, {
    metadata: { name: app, namespace },
    spec: {
      replicas,
      selector: { matchLabels: { app } },
      template: { metadata: { labels: { app } }, spec },
      ...(isStateful && { serviceName: app }),
      ...(volume && { volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claim }] }),
    },
  });
  const settled = (it) => waitFor(() => hasSettled(it, podsIn(sandbox, namespace)), { ...WAIT, what: app });
  await settled(workload);
  const running = sandbox.add.podsOf(app, namespace).filter(isReady).length;
  if (running === replicas || (workload.keepsPending && !isStateful)) return { ...workload, running };
  await sandbox.api.patch(resource, `${namespace}/${app}`, { spec: { replicas: running } });
  const smaller = { ...workload, running, replicas: running };
  await settled(smaller);
  return smaller;
}
