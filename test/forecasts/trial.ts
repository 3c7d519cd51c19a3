import { setMaxListeners } from 'node:events';
import { ignoring } from '../../sandbox/api/client.js';
import { isReady, keyOf } from '../../sandbox/api/objects.js';
import { waitFor } from '../../sandbox/wait.js';
import { connectionFor } from '../../shared/aws/cluster-access.js';
import { lazyAws } from '../../shared/aws/index.js';
import { check } from '../../shared/commands/check.js';
import { respond } from '../../shared/commands/respond.js';
import { parseConfig } from '../../shared/config/schema.js';
import { runTasks } from '../../shared/dispatch/run-tasks.js';
import { parseRequest } from '../../shared/events/request.js';
import { Kube } from '../../shared/kubernetes/client.js';
import { Transport } from '../../shared/kubernetes/transport.js';
import { errorReport } from '../../shared/model/report.js';
import { observing } from '../../shared/observe/observer.js';
import { timingsInForce } from '../support/timings.js';
import { clusterFor } from './clusters.js';
import { hasSettled, isDetached, isUnschedulable, podsIn, stageCluster, stageCommon, WAIT } from './stage.js';

/** Runs a command's code in this process. */
function startCommand({ plane, aws }, token, work) {
  Object.assign(process.env, aws.env);
  const killed = new AbortController();
  const { signal } = killed;
  setMaxListeners(0, signal);
  const transport = new Transport(async () => connectionFor({ server: plane.server, token, ca: plane.ca }, 3_600_000));
  const ports = {
    config: { ...parseConfig({}), timings: timingsInForce() },
    kube: new Kube(transport, signal),
    aws: lazyAws({ endpoint: aws.endpoint }),
    signal,
    report: () => {},
  };
  const run = { report: undefined, done: undefined, kill: () => killed.abort() };
  run.done = observing(ports, (observer) => work(ports, observer))
    .catch(errorReport)
    .then((report) => Object.assign(run, { report }).report)
    .finally(() => transport.close());
  return run;
}

const covers = ({ selector }, pod) => [undefined, pod.metadata.labels.app].includes(selector.matchLabels?.app);

/** Whether every controller has caught up with the cluster's pods. */
function isAtRest(sandbox, { name, workloads, budgets }) {
  const pods = podsIn(sandbox, name);
  const isCounted = (budget) => {
    const status = sandbox.view.budgets.get(`${name}/${budget.name}`)?.status;
    const healthy = pods.filter((pod) => covers(budget, pod) && isReady(pod)).length;
    // An eviction lowers `disruptionsAllowed` alone, so the other figures can be right while that one is stale.
    return (
      status?.observedGeneration === 1 &&
      status.currentHealthy === healthy &&
      status.disruptionsAllowed === Math.max(0, healthy - status.desiredHealthy) &&
      Object.keys(status.disruptedPods ?? {}).length === 0
    );
  };
  return workloads.every((workload) => hasSettled(workload, pods)) && budgets.every(isCounted);
}

/** Whether the node has a pod left, and each such pod waits for something that only the scheduler could bring. */
function isHeld(sandbox, cluster, original) {
  const { name, mode, targets, workloads, budgets } = cluster;
  const pods = podsIn(sandbox, name);
  const mustLeave = ({ metadata, spec }) => targets.includes(spec.nodeName) && original.has(metadata.uid);
  const waits = (pod) => {
    const { app, isStateful, rule } = workloads.find((each) => each.app === pod.metadata.labels.app);
    const budget = budgets.find((each) => covers(each, pod));
    const isSpent = budget && sandbox.view.budgets.get(`${name}/${budget.name}`).status.disruptionsAllowed === 0;
    if (mode !== 'surge' || isStateful || rule === 'tolerates the cordon') return isSpent;
    const replicas = sandbox.add.podsOf(app, name);
    const awaited = replicas.filter((each) => (isDetached(pod) ? !original.has(each.metadata.uid) : !mustLeave(each)));
    return replicas.some(isUnschedulable) && (isSpent || !awaited.some(isReady));
  };
  // A spread constraint may leave out the node only once the cordon has its taint.
  const isTainted = (node) =>
    sandbox.view.nodes.get(node).spec.taints?.some(({ key }) => key.endsWith('/unschedulable'));
  const left = pods.filter(mustLeave);
  return left.length > 0 && targets.every(isTainted) && isAtRest(sandbox, cluster) && left.every(waits);
}

/**
 * A StatefulSet's new pod has the name of the evicted one. If a budget's controller sees nothing in between, it takes
 * two minutes to count the new pod. This spares us that wait.
 */
async function forgetEvicted({ api, view }, { name, budgets }, original) {
  for (const key of budgets.map((budget) => `${name}/${budget.name}`)) {
    for (const evicted of Object.keys(view.budgets.get(key)?.status.disruptedPods ?? {})) {
      const pod = view.pods.get(`${name}/${evicted}`);
      if (pod && !original.has(pod.metadata.uid))
        await api.patchStatus('poddisruptionbudgets', key, { status: { disruptedPods: { [evicted]: null } } });
    }
  }
}

/**
 * The scheduler's word on a Pending pod may be older than the last eviction. So those pods are deleted, and the drain
 * is stuck only if their successors are found unschedulable too, while nothing else has changed.
 */
async function doesEnd(sandbox, cluster, drain, original) {
  const uids = (isWanted) =>
    podsIn(sandbox, cluster.name)
      .filter(isWanted)
      .map(({ metadata }) => metadata.uid);
  const placed = () => String(uids(({ spec }) => spec.nodeName).sort());
  const wait = (isSo) =>
    waitFor(() => forgetEvicted(sandbox, cluster, original).then(() => drain.report || isSo()), {
      ...WAIT,
      what: `the drain of ${cluster.name}`,
    });
  while (!drain.report) {
    await wait(() => isHeld(sandbox, cluster, original));
    const [before, pending] = [placed(), drain.report ? [] : podsIn(sandbox, cluster.name).filter(isUnschedulable)];
    for (const pod of pending)
      await sandbox.api
        .delete('pods', keyOf(pod), { preconditions: { uid: pod.metadata.uid } })
        .catch(ignoring(404, 409));
    const areGone = () => !pending.some(({ metadata }) => uids(isUnschedulable).includes(metadata.uid));
    await wait(() => areGone() && isHeld(sandbox, cluster, original));
    if (!drain.report && placed() === before) return false;
  }
  if (![0, 4].includes(drain.report.exitCode)) throw new Error(`${cluster.name}: ${JSON.stringify(drain.report)}`);
  return drain.report.exitCode === 0;
}

async function judge(sandbox, token, cluster) {
  const { name, seed, mode, targets, workloads } = cluster;
  const request = { targets, surge: mode === 'surge' };
  await waitFor(() => isAtRest(sandbox, cluster), { ...WAIT, what: `${name} to be at rest` });
  const pods = podsIn(sandbox, name);
  const reach = { kubectl: [], drainward: [] };
  const forecast = await startCommand(sandbox, token, (ports, observer) =>
    check(ports, observer, { ...request, together: targets.length > 1, reach }),
  ).done;
  if (forecast.error) throw new Error(`${name}: ${forecast.error}`);

  const limits = { until: Number.POSITIVE_INFINITY, patience: Number.POSITIVE_INFINITY };
  const drain = startCommand(sandbox, token, (ports, observer) =>
    respond(ports, observer, parseRequest({ action: 'drain', ...request }), (tasks) =>
      runTasks(ports, observer, tasks, limits),
    ),
  );
  const original = new Set(pods.map(({ metadata }) => metadata.uid));
  const where = (list) => list.map(({ metadata, spec }) => `${metadata.name} on ${spec.nodeName ?? 'no node'}`).sort();
  const details = () => ({
    mode,
    targets,
    nodes: cluster.nodes,
    workloads: workloads.map(({ rule, cpu, budget }) => `${rule}, ${cpu} CPUs, budget: ${budget ?? 'none'}`),
    before: where(pods),
    after: where(podsIn(sandbox, name)),
    findings: forecast.findings.filter(({ severity }) => severity === 'blocks').map(({ reason }) => reason),
  });
  const ends = await doesEnd(sandbox, cluster, drain, original)
    .catch((cause) => {
      throw new Error(`${cause.message}: ${JSON.stringify(details())}`, { cause });
    })
    .finally(() => {
      drain.kill();
      return drain.done;
    });
  return {
    seed,
    passes: forecast.exitCode === 0,
    ends,
    /** A replacement that found no node is what holds the drain. */
    isStalled: !ends && podsIn(sandbox, name).filter(isUnschedulable).length > pods.filter(isUnschedulable).length,
    details: details(),
  };
}

/** For each seed, makes a cluster, asks `check` about its fullest node, and then drains that node. */
export async function runTrials(sandbox, token, seeds) {
  await stageCommon(sandbox);
  // This one keeps a drain from being refused for taking the last node, whatever the other clusters are doing.
  await sandbox.nodes.add();
  const trial = async (seed) => judge(sandbox, token, await stageCluster(sandbox, clusterFor(seed)));
  return Promise.all(seeds.map((seed) => trial(seed).catch(({ message }) => ({ seed, error: message }))));
}
