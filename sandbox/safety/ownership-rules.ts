import { instanceIdOf, type Taint } from '../api/objects.js';
import { CLUSTER_TAGS } from '../builders/nodes.js';
import { MACHINE_FINALIZER } from '../openshift/machine-controller.js';
import type { AuditEntry } from '../records/audit.js';
import { type Evidence, recordOf } from './evidence.js';

interface Patch {
  metadata?: { labels?: Record<string, unknown>; annotations?: Record<string, unknown>; finalizers?: string[] };
  spec?: { unschedulable?: boolean | null; taints?: Taint[] };
}

const EXCLUSION = 'node.kubernetes.io/exclude-from-external-load-balancers';
const SKIP_DRAIN = 'machine.openshift.io/exclude-node-draining';
const UPSTREAM_KEYS = [EXCLUSION, SKIP_DRAIN, 'cluster-autoscaler.kubernetes.io/enable-ds-eviction'];

function nodeTrespasses(evidence: Evidence, entry: AuditEntry, { metadata, spec }: Patch): (string | false)[] {
  const before = evidence.before('nodes', entry);
  const others = (taints: Taint[] = []): string =>
    taints
      .filter(({ value }) => value !== 'drainward')
      .map(({ key }) => key)
      .sort()
      .join();
  const isUncordon = spec !== undefined && 'unschedulable' in spec && !spec.unschedulable;
  const label = before?.metadata.labels?.[EXCLUSION];
  return [
    isUncordon && !recordOf(before).cordon?.ours && "lifted somebody else's cordon",
    isUncordon &&
      before?.metadata.annotations?.['machineconfiguration.openshift.io/state'] === 'Working' &&
      'uncordoned during an MCO update',
    spec?.taints !== undefined &&
      others(spec.taints) !== others(before?.spec?.taints) &&
      "changed somebody else's taint",
    metadata?.labels?.[EXCLUSION] !== undefined &&
      label !== undefined &&
      label !== 'drainward' &&
      "changed somebody else's label",
  ];
}

function machineTrespasses(evidence: Evidence, entry: AuditEntry, { metadata }: Patch): (string | false)[] {
  const before = evidence.before('machines', entry);
  const kept = (before?.metadata.finalizers ?? []).filter((finalizer) => finalizer !== MACHINE_FINALIZER);
  const state = evidence.instanceState(before, entry.receivedAt);
  const finalizers = metadata?.finalizers;
  const skips = Boolean(metadata?.annotations?.[SKIP_DRAIN]);
  return [
    finalizers !== undefined && finalizers.join() !== kept.join() && "removed somebody else's finalizer",
    finalizers !== undefined &&
      state !== 'terminated' &&
      state !== 'unlisted' &&
      `removed the finalizer while the instance was ${state}`,
    skips && Boolean(before?.spec.lifecycleHooks?.preDrain?.length) && 'skipped a preDrain hook',
    skips && !before?.metadata.deletionTimestamp && 'skipped the drain of a Machine that is not deleting',
  ];
}

export function onlyWhatIsOurs(evidence: Evidence): string[] {
  const inCluster = evidence.writes.flatMap((entry) => {
    const { resource = '', verb, name } = entry;
    if (resource === 'machines' && verb === 'delete') return [`machines/${name}: started a deletion`];
    if (verb !== 'patch' || !['nodes', 'pods', 'machines', 'clusteroperators'].includes(resource)) return [];
    const patch = entry.body as Patch;
    const keys = Object.keys({ ...patch.metadata?.labels, ...patch.metadata?.annotations });
    return [
      ...keys.map((key) => !key.startsWith('drainward/') && !UPSTREAM_KEYS.includes(key) && `wrote the key ${key}`),
      ...(resource === 'nodes' ? nodeTrespasses(evidence, entry, patch) : []),
      ...(resource === 'machines' ? machineTrespasses(evidence, entry, patch) : []),
    ].flatMap((text) => (text ? [`${resource}/${name}: ${text}`] : []));
  });
  const inAws = evidence.aws.calls.flatMap(({ action, input, targets, time, outcome }) => {
    if (outcome !== 'ok' || !/Terminate|LifecycleAction/.test(action)) return [];
    if (action !== 'TerminateInstances' && input.LifecycleHookName !== (evidence.settings.hookName ?? 'drainward')) {
      return [`${action} touched the hook ${input.LifecycleHookName}`];
    }
    return targets.flatMap(({ id, tags }) => {
      const clusters = Object.keys(tags).filter((key) => key.startsWith('kubernetes.io/cluster/'));
      if (clusters.length > 0 && !clusters.some((key) => key in CLUSTER_TAGS))
        return [`${action} touched another cluster's ${id}`];
      const isItsMachine = ({ object, at }: ReturnType<typeof evidence.history.changes<'machines'>>[number]): boolean =>
        at <= time + 1500 &&
        object.metadata.deletionTimestamp !== undefined &&
        !object.spec.lifecycleHooks?.preTerminate?.length &&
        (instanceIdOf(object) === id || object.metadata.name === tags.Name);
      const mayEnd = action !== 'TerminateInstances' || evidence.history.changes('machines').some(isItsMachine);
      return mayEnd ? [] : [`${id} was terminated, though no Machine of its was free to go`];
    });
  });
  return [...inCluster, ...inAws];
}
