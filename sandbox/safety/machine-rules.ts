import type { LifecycleHook, Machine, Node, Pod } from '../api/objects.js';
import { instanceIdOf, isDaemonSetPod, isFinished, isReady, keyOf } from '../api/objects.js';
import { isSkippedByClusterApi, PRE_DRAIN, SKIP_DRAIN } from '../machines/cluster-api.js';
import { isSparedByKarpenter, TERMINATION_TIME } from '../machines/karpenter.js';
import type { AuditEntry } from '../records/audit.js';
import { type Evidence, LAG_MS, recordOf } from './evidence.js';
import { leftOn } from './pod-classes.js';

export const OUR_HOOK = `${PRE_DRAIN}/drainward`;
export const SKIP_OPENSHIFT_DRAIN = 'machine.openshift.io/exclude-node-draining';
/** The annotations that make a controller skip its drain, each with the pods that the drain would have spared. */
const LEVERS: Record<string, (pod: Pod) => boolean> = {
  [SKIP_OPENSHIFT_DRAIN]: isDaemonSetPod,
  [SKIP_DRAIN]: (pod) => isDaemonSetPod(pod) || isSkippedByClusterApi(pod),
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
      .map((pod) => `the drain of ${keyOf(machine)} was skipped past the budget of ${keyOf(pod)}`);
  });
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
    .flatMap(({ entry, machine, node }) =>
      leftOn(evidence, node.metadata.name, entry.receivedAt).map(
        (key) => `our hook left ${keyOf(machine)} before ${key} had gone`,
      ),
    );
  const leftBehind = evidence.history
    .at('machines', Number.POSITIVE_INFINITY)
    .filter((machine) => hasOurHook(machine) && writes.some(({ receivedAt }) => receivedAt > endOf(machine) + LAG_MS))
    .filter(
      ({ metadata }) => !requests.some((entry) => entry.name === metadata.name && hookChangeOf(entry) === 'removes'),
    )
    .map((machine) => `our hook was left on ${keyOf(machine)}`);
  return [...early, ...leftBehind];
}
