import type { Config } from '../../config/schema.js';
import { activePause } from '../../decide/facts/pause.js';
import { podObject } from '../../decide/facts/pods.js';
import type { Subject } from '../../decide/facts/subject.js';
import { machineRefusal } from '../../decide/index.js';
import type { Blocker } from '../../model/blocker.js';
import type { Machine, Node, Pod, Rollout } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import { KEYS } from '../../names.js';
import { counted } from '../../printable.js';

export interface McoDecision {
  readonly toIgnore: readonly { readonly node: Node; readonly why: string }[];
  readonly toRestore: readonly Node[];
  /** The names of all the Machines that are hidden from the MCO once these changes are made. */
  readonly ignored: readonly string[];
}

export function isDeletingWorker({ node, machine }: Subject): boolean {
  return machine?.deletedAt !== undefined && !machine.record?.undone && !machineRefusal(machine, node);
}

export function isIgnored(node: Node): boolean {
  return KEYS.deleting in node.labels;
}

/**
 * Decides which Nodes to hide from the MCO's daemon: those whose Machine is being deleted and whose daemon pod is
 * broken or missing.
 */
export function decideMco(
  subjects: readonly Subject[],
  daemons: readonly Pod[],
  now: number,
  config: Config,
): McoDecision {
  const decision = { toIgnore: [] as { node: Node; why: string }[], toRestore: [] as Node[], ignored: [] as string[] };
  for (const { node, machine } of subjects) {
    if (!node) continue;
    const isPaused = activePause({ node }) !== undefined;
    if (!machine || !isDeletingWorker({ node, machine })) {
      if (isIgnored(node) && !isPaused) decision.toRestore.push(node);
      continue;
    }
    const trouble = troubleOf(
      machine,
      daemons.filter((pod) => pod.node === node.name),
      now - config.overdueAfter,
    );
    if (trouble && !isIgnored(node) && !isPaused) {
      decision.toIgnore.push({ node, why: `Machine ${machine.name} is being deleted, and ${trouble}` });
    }
    if (isIgnored(node) || (trouble && !isPaused)) decision.ignored.push(machine.name);
  }
  return decision;
}

/** Why the MCO's check of its daemon would fail now. */
export function whyRolloutFails({ isObserved, desired, updated, unavailable }: Rollout): string | undefined {
  if (isObserved && updated === desired && unavailable === 0) return undefined;
  return `of ${counted(desired, 'daemon pod')}, ${updated} are up to date and ${unavailable} are unavailable`;
}

/**
 * The daemon pods that are stuck terminating. Each uses up the rollout's `maxUnavailable`, even on a Node that is
 * hidden from the daemon.
 */
export function stuckDaemons(daemons: readonly Pod[], { now, config }: Pick<Snapshot, 'now' | 'config'>): Pod[] {
  return daemons.filter(({ deletion }) => deletion && now > deletion.endsAt + config.overdueAfter);
}

/** The pods that keep a rollout from going on, each with the deleting Machine whose end would clear it. */
export function stalledBy(
  rollout: Rollout,
  daemons: readonly Pod[],
  subjects: readonly Subject[],
  snapshot: Snapshot,
): (Blocker & { kind: 'mco-rollout-stalled' })[] {
  if (rollout.updated >= rollout.desired) return [];
  return stuckDaemons(daemons, snapshot).flatMap((pod) => {
    const { machine } = subjects.find(({ node }) => node?.name === pod.node) ?? {};
    if (machine?.deletedAt === undefined) return [];
    return [
      {
        kind: 'mco-rollout-stalled' as const,
        machine: machine.name,
        object: podObject(pod),
        since: pod.deletion?.endsAt ?? snapshot.now,
      },
    ];
  });
}

function troubleOf(machine: Machine, daemons: readonly Pod[], longAgo: number): string | undefined {
  if (daemons.some((pod) => pod.isReady && !pod.deletion)) return undefined;
  if (daemons.some(({ deletion }) => deletion && deletion.endsAt <= longAgo)) return 'its daemon pod is past its grace';
  if (daemons.some((pod) => !pod.isReady && pod.readyChangedAt <= longAgo)) return 'its daemon pod is unready';
  return daemons.length === 0 && (machine.deletedAt ?? 0) <= longAgo ? 'it has no daemon pod' : undefined;
}
