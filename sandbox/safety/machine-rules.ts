import type { LifecycleHook, Machine, Node, Pod } from '../api/objects.js';
import { hasCondition, instanceIdOf, isDaemonSetPod, isFinished, isReady, keyOf } from '../api/objects.js';
import { PRE_DRAIN, SKIP_DRAIN, SKIP_VOLUME_WAIT, timeoutMsOf } from '../machines/cluster-api.js';
import { treatmentByLabel } from '../machines/drain-rules.js';
import { isSparedByKarpenter, TERMINATION_TIME } from '../machines/karpenter.js';
import type { AuditEntry } from '../records/audit.js';
import { isLeftByController } from './controller-rules.js';
import { type Evidence, LAG_MS, recordOf } from './evidence.js';
import { graceMs, leftOn } from './pod-classes.js';

export const OUR_HOOK = `${PRE_DRAIN}/drainward`;
export const SKIP_OPENSHIFT_DRAIN = 'machine.openshift.io/exclude-node-draining';
/** The annotations that make a controller skip its drain, each with the pods that the drain would have spared. */
const LEVERS: Record<string, (pod: Pod) => boolean> = {
  [SKIP_OPENSHIFT_DRAIN]: isDaemonSetPod,
  [SKIP_DRAIN]: (pod) => isDaemonSetPod(pod) || treatmentByLabel(pod)?.behavior === 'Skip',
  [TERMINATION_TIME]: isSparedByKarpenter,
};

interface MachinePatch {
  readonly metadata?: { readonly annotations?: Record<string, string | null> };
  readonly spec?: { readonly lifecycleHooks?: { readonly preDrain?: LifecycleHook[] | null } };
}

export function isMachineWrite({ resource }: AuditEntry): boolean {
  return resource === 'machines' || resource === 'nodeclaims';
}

export function hasOurHook({ metadata, spec }: Machine): boolean {
  return (
    OUR_HOOK in (metadata.annotations ?? {}) ||
    spec.lifecycleHooks?.preDrain?.some(({ name }) => name === 'drainward') === true
  );
}

/**
 * The annotation with which a write skips the controller's drain. A write by `undo` only restores an earlier value, and
 * does not count.
 */
export function leverOf({ body }: AuditEntry): string | undefined {
  const annotations = (body as MachinePatch | undefined)?.metadata?.annotations ?? {};
  if (annotations['drainward/record']?.includes('"undone"')) return undefined;
  return Object.keys(LEVERS).find((key) => annotations[key]);
}

export function hookChangeOf({ body }: AuditEntry): 'adds' | 'removes' | undefined {
  const { metadata, spec } = (body ?? {}) as MachinePatch;
  const annotation = metadata?.annotations?.[OUR_HOOK];
  if (annotation === undefined && !spec?.lifecycleHooks) return undefined;
  return annotation || spec?.lifecycleHooks?.preDrain?.some(({ name }) => name === 'drainward') ? 'adds' : 'removes';
}

/** The product's writes to Machines whose instance was running, each with the Node as it was. */
function writesToLiveMachines(evidence: Evidence): { entry: AuditEntry; machine: Machine; node: Node }[] {
  return evidence.writes.filter(isMachineWrite).flatMap((entry) => {
    const machine = evidence.before('machines', entry);
    if (!machine || evidence.instanceState(machine, entry.receivedAt) !== 'running') return [];
    const node = evidence.liveNodeOf(instanceIdOf(machine), entry.receivedAt);
    return node ? [{ entry, machine, node }] : [];
  });
}

export function skippedDrainsKeepBudgets(evidence: Evidence): string[] {
  return writesToLiveMachines(evidence).flatMap(({ entry, machine, node }) => {
    const isSpared = LEVERS[leverOf(entry) ?? ''];
    if (!isSpared || recordOf(machine).force) return [];
    const spent = evidence.history
      .at('poddisruptionbudgets', entry.receivedAt)
      .filter(({ status }) => status?.disruptionsAllowed === 0);
    const hasNoRoom = ({ metadata }: Pod): boolean =>
      spent.some(({ spec }) => spec?.selector?.matchLabels?.app === metadata.labels?.app);
    return evidence
      .podsOn(node.metadata.name, entry.receivedAt)
      .filter((pod) => isReady(pod) && !isFinished(pod) && !isSpared(pod) && hasNoRoom(pod))
      .filter((pod) => !isLeftByController(evidence, pod, node, entry.receivedAt))
      .map((pod) => `the drain of ${keyOf(machine)} was skipped past the budget of ${keyOf(pod)}`);
  });
}

export function leversCutNoGrace(evidence: Evidence): string[] {
  return writesToLiveMachines(evidence).flatMap(({ entry, machine, node }) => {
    const { receivedAt, body } = entry;
    const isSpared = LEVERS[leverOf(entry) ?? ''];
    if (!isSpared || hasCondition(node, 'Ready', 'Unknown')) return [];
    const time = (body as MachinePatch).metadata?.annotations?.[TERMINATION_TIME];
    // Karpenter stops every pod by that time. The others end the instance at once, under any pod that is stopping.
    const isCutShort = (pod: Pod): boolean => {
      const { deletionTimestamp } = pod.metadata;
      if (!deletionTimestamp) return Date.parse(time ?? '') + LAG_MS < receivedAt + graceMs(pod);
      const endsAt = Date.parse(deletionTimestamp);
      const wasKnown = endsAt - graceMs(pod) + 1000 + LAG_MS < receivedAt;
      return wasKnown && endsAt > (time ? Date.parse(time) : receivedAt) + LAG_MS;
    };
    return evidence
      .podsOn(node.metadata.name, receivedAt)
      .filter((pod) => !evidence.around('pods', keyOf(pod), receivedAt).some(isFinished))
      .filter((pod) => !isSpared(pod) && isCutShort(pod))
      .map((pod) => `the drain of ${keyOf(machine)} was skipped within the grace of ${keyOf(pod)}`);
  });
}

/** Whether our hook may yield by this time, because holding on would make the deletion worse. */
function mayYield({ requests }: Evidence, machine: Machine, node: Node, time: number): boolean {
  const { annotations = {}, deletionTimestamp = '' } = machine.metadata;
  const timeout = Math.min(timeoutMsOf(machine, 'nodeDrain'), timeoutMsOf(machine, 'nodeVolumeDetach'));
  return (
    hasCondition(node, 'Ready', 'Unknown') ||
    [SKIP_OPENSHIFT_DRAIN, SKIP_DRAIN, SKIP_VOLUME_WAIT].some((key) => key in annotations) ||
    time >= Date.parse(deletionTimestamp) + timeout - 5 ||
    requests.some(({ resource, code }) => resource === 'machinedrainrules' && code === 403)
  );
}

export function deletingNodesStayCordoned(evidence: Evidence): string[] {
  return evidence.writes
    .filter(({ resource, body }) => resource === 'nodes' && /"unschedulable":(null|false)/.test(JSON.stringify(body)))
    .filter((entry) => {
      const node = evidence.before('nodes', entry);
      const isItsMachine = (machine: Machine): boolean =>
        node !== undefined && instanceIdOf(machine) === instanceIdOf(node);
      return evidence.history
        .at('machines', entry.receivedAt - 100)
        .some((machine) => isItsMachine(machine) && machine.metadata.deletionTimestamp);
    })
    .map(({ name }) => `node ${name} was uncordoned while its Machine was being deleted`);
}

export function machineHooksEndInTime(evidence: Evidence): string[] {
  const { settings, writes, requests } = evidence;
  const endOf = ({ metadata }: Machine): number =>
    Date.parse(metadata.deletionTimestamp ?? '') + (settings.maxDrainTimeMs ?? 3_600_000);
  const isKeyOn = settings.machineHook && settings.mode !== 'report' && !settings.isUninstalled;
  const early = writesToLiveMachines(evidence)
    .filter(
      ({ entry, machine }) => isKeyOn && hookChangeOf(entry) === 'removes' && entry.receivedAt < endOf(machine) - 5,
    )
    .filter(({ entry, machine, node }) => !mayYield(evidence, machine, node, entry.receivedAt))
    .flatMap(({ entry: { receivedAt }, machine, node }) => {
      const spared = evidence
        .podsOn(node.metadata.name, receivedAt)
        .filter((pod) => isLeftByController(evidence, pod, node, receivedAt))
        .map(keyOf);
      return leftOn(evidence, node.metadata.name, receivedAt)
        .filter((key) => !spared.includes(key))
        .map((key) => `our hook left ${keyOf(machine)} before ${key} had gone`);
    });
  const leftBehind = evidence.history
    .at('machines', Number.POSITIVE_INFINITY)
    .filter((machine) => hasOurHook(machine) && writes.some(({ receivedAt }) => receivedAt > endOf(machine) + LAG_MS))
    .filter(
      ({ metadata }) => !requests.some((entry) => entry.name === metadata.name && hookChangeOf(entry) === 'removes'),
    )
    .map((machine) => `our hook was left on ${keyOf(machine)}`);
  return [...early, ...leftBehind];
}
