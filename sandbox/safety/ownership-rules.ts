import type { LifecycleHook } from '../api/objects.js';
import { instanceIdOf, type Machine, type Node, type Taint } from '../api/objects.js';
import { CLUSTER_TAGS } from '../builders/nodes.js';
import {
  CLUSTER_API_FINALIZER,
  PRE_DRAIN,
  PRE_TERMINATE,
  SKIP_DRAIN,
  SKIP_VOLUME_WAIT,
} from '../machines/cluster-api.js';
import { KARPENTER_FINALIZER, TERMINATION_TIME } from '../machines/karpenter.js';
import { MACHINE_FINALIZER } from '../openshift/machine-controller.js';
import type { AuditEntry } from '../records/audit.js';
import { type Evidence, recordOf } from './evidence.js';
import { isMachineWrite, leverOf, OUR_HOOK, SKIP_OPENSHIFT_DRAIN } from './machine-rules.js';
import { AWAITS_TURN, SHIELDS } from './roll-rules.js';
import { surgeChangeOf } from './surge-rules.js';

interface Patch {
  metadata?: { labels?: Record<string, unknown>; annotations?: Record<string, unknown>; finalizers?: string[] };
  spec?: { unschedulable?: boolean | null; taints?: Taint[]; lifecycleHooks?: { preDrain?: LifecycleHook[] | null } };
}

const EXCLUSION = 'node.kubernetes.io/exclude-from-external-load-balancers';
const UPSTREAM_KEYS = [
  'drainward.node-restriction.kubernetes.io/seal',
  EXCLUSION,
  SKIP_OPENSHIFT_DRAIN,
  SKIP_DRAIN,
  SKIP_VOLUME_WAIT,
  OUR_HOOK,
  TERMINATION_TIME,
  'cluster-autoscaler.kubernetes.io/enable-ds-eviction',
  'cluster.x-k8s.io/skip-remediation',
  'cluster.x-k8s.io/delete-machine',
  'machine.openshift.io/delete-machine',
  ...SHIELDS,
];
const CONTROLLERS_FINALIZERS = [MACHINE_FINALIZER, CLUSTER_API_FINALIZER, KARPENTER_FINALIZER];

function othersHooks({ metadata, spec }: Machine, stage: 'preDrain' | 'preTerminate'): string[] {
  const prefix = stage === 'preDrain' ? PRE_DRAIN : PRE_TERMINATE;
  return [
    ...(spec.lifecycleHooks?.[stage] ?? []).map(({ name }) => name),
    ...Object.keys(metadata.annotations ?? {}).filter((key) => key.startsWith(prefix)),
  ].filter((name) => name !== 'drainward' && name !== OUR_HOOK);
}

function finalizerTrespasses(
  evidence: Evidence,
  entry: AuditEntry,
  before: Machine | Node | undefined,
): (string | false)[] {
  const after = (entry.body as Patch).metadata?.finalizers;
  const removed = (before?.metadata.finalizers ?? []).filter(
    (name) => after && !after.includes(name) && name !== 'drainward/volumes',
  );
  const state = evidence.instanceState(before, entry.receivedAt);
  return [
    removed.some((name) => !CONTROLLERS_FINALIZERS.includes(name)) && "removed somebody else's finalizer",
    removed.length > 0 &&
      state !== 'terminated' &&
      state !== 'unlisted' &&
      `removed the finalizer while the instance was ${state}`,
  ];
}

function wasCordonedByOthers({ audit, writes }: Evidence, { name, receivedAt }: AuditEntry): boolean {
  const last = audit.findLast(
    (it) =>
      it.resource === 'nodes' &&
      it.name === name &&
      it.receivedAt < receivedAt &&
      it.code < 300 &&
      !it.isDryRun &&
      (it.body as Patch | undefined)?.spec?.unschedulable,
  );
  // A test that stages an earlier release's cordon writes it in drainward's name.
  return last !== undefined && !writes.includes(last) && !last.uri.includes('fieldManager=drainward');
}

function nodeTrespasses(evidence: Evidence, entry: AuditEntry, { metadata, spec }: Patch): (string | false)[] {
  const before = evidence.before('nodes', entry);
  const others = (taints: Taint[] = []): string =>
    taints
      .filter(({ key, value }) => value !== 'drainward' && key !== AWAITS_TURN)
      .map(({ key }) => key)
      .sort()
      .join();
  const isUncordon = spec !== undefined && 'unschedulable' in spec && !spec.unschedulable;
  const written = { ...metadata?.labels, ...metadata?.annotations };
  const had = { ...before?.metadata.labels, ...before?.metadata.annotations };
  const label = before?.metadata.labels?.[EXCLUSION];
  return [
    ...finalizerTrespasses(evidence, entry, before),
    isUncordon &&
      (!recordOf(before).cordon?.ours || wasCordonedByOthers(evidence, entry)) &&
      "lifted somebody else's cordon",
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
    SHIELDS.some((key) => key in written && key in had && !had['drainward/roll']?.includes(key)) &&
      "changed somebody else's mark against repair",
  ];
}

function machineTrespasses(evidence: Evidence, entry: AuditEntry, { spec }: Patch): (string | false)[] {
  const before = evidence.before('machines', entry);
  const theirs = before ? othersHooks(before, 'preDrain') : [];
  const kept = spec?.lifecycleHooks && (spec.lifecycleHooks.preDrain ?? []).map(({ name }) => name);
  const skips = leverOf(entry) !== undefined;
  return [
    ...finalizerTrespasses(evidence, entry, before),
    theirs.some((name) => kept?.includes(name) === false) && "removed somebody else's hook",
    skips && theirs.length > 0 && 'skipped a preDrain hook',
    skips && !before?.metadata.deletionTimestamp && 'skipped the drain of a Machine that is not deleting',
  ];
}

export function onlyWhatIsOurs(evidence: Evidence): string[] {
  const inCluster = evidence.writes.flatMap((entry) => {
    const { resource = '', verb, name } = entry;
    if (isMachineWrite(entry) && verb === 'delete') return [`${resource}/${name}: started a deletion`];
    if (resource === 'deployments' || resource === 'replicasets') return [`${resource}/${name}: edited a workload`];
    if (verb !== 'patch' || !['nodes', 'pods', 'machines', 'nodeclaims', 'clusteroperators'].includes(resource))
      return [];
    const patch = entry.body as Patch;
    const keys = Object.keys({ ...patch.metadata?.labels, ...patch.metadata?.annotations }).filter(
      (key) => key !== 'pod-template-hash' || !surgeChangeOf(entry),
    );
    return [
      ...keys.map((key) => !key.startsWith('drainward/') && !UPSTREAM_KEYS.includes(key) && `wrote the key ${key}`),
      ...(resource === 'nodes' ? nodeTrespasses(evidence, entry, patch) : []),
      ...(isMachineWrite(entry) ? machineTrespasses(evidence, entry, patch) : []),
    ].flatMap((text) => (text ? [`${resource}/${name}: ${text}`] : []));
  });
  const inAws = evidence.aws.calls.flatMap(({ action, input, targets, time, outcome }) => {
    if (outcome !== 'ok' || !/TerminateInstances|LifecycleAction/.test(action)) return [];
    if (action !== 'TerminateInstances' && input.LifecycleHookName !== (evidence.settings.hookName ?? 'drainward')) {
      return [`${action} touched the hook ${input.LifecycleHookName}`];
    }
    return targets.flatMap(({ id, tags }) => {
      const clusters = Object.keys(tags).filter((key) => key.startsWith('kubernetes.io/cluster/'));
      // A Node makes its instance's hook ours, whatever the tags say. It gives no right to end the instance.
      const isOurHook =
        action !== 'TerminateInstances' &&
        evidence.history.changes('nodes').some(({ object }) => instanceIdOf(object) === id);
      if (!isOurHook && clusters.length > 0 && !clusters.some((key) => key in CLUSTER_TAGS))
        return [`${action} touched another cluster's ${id}`];
      const isItsMachine = ({ object, at }: ReturnType<typeof evidence.history.changes<'machines'>>[number]): boolean =>
        at <= time + 1500 &&
        object.metadata.deletionTimestamp !== undefined &&
        othersHooks(object, 'preTerminate').length === 0 &&
        (instanceIdOf(object) === id || object.metadata.name === tags.Name);
      const mayEnd = action !== 'TerminateInstances' || evidence.history.changes('machines').some(isItsMachine);
      return mayEnd ? [] : [`${id} was terminated, though no Machine of its was free to go`];
    });
  });
  return [...inCluster, ...inAws];
}
