import type { Config } from '../../config/schema.js';
import type { Machine, Node, Pod } from '../../model/cluster.js';
import { KEYS } from '../../names.js';
import { brakeOn, machineRefusal } from '../safety.js';
import type { Subject } from '../targets.js';

export interface McoDecision {
  readonly toIgnore: readonly { readonly node: Node; readonly why: string }[];
  readonly toRestore: readonly Node[];
  /** Every Machine that is ignored once the above is done. */
  readonly ignored: readonly string[];
}

export function isDeletingWorker({ node, machine }: Subject): boolean {
  return machine?.deletedAt !== undefined && !machine.record?.undone && !machineRefusal(machine, node);
}

export function isIgnored(node: Node): boolean {
  return KEYS.deleting in node.labels;
}

/** Takes a deleting Machine's Node out of the daemon's count, but only once its daemon is past helping. */
export function decideMco(
  subjects: readonly Subject[],
  daemons: readonly Pod[],
  now: number,
  config: Config,
): McoDecision {
  const decision = { toIgnore: [] as { node: Node; why: string }[], toRestore: [] as Node[], ignored: [] as string[] };
  for (const { node, machine } of subjects) {
    if (!node) continue;
    const isPaused = brakeOn({ node }) !== undefined;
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

function troubleOf(machine: Machine, daemons: readonly Pod[], longAgo: number): string | undefined {
  if (daemons.some((pod) => pod.isReady && !pod.deletion)) return undefined;
  if (daemons.some(({ deletion }) => deletion && deletion.endsAt <= longAgo)) return 'its daemon pod is past its grace';
  if (daemons.some((pod) => !pod.isReady && pod.readyChangedAt <= longAgo)) return 'its daemon pod is unready';
  return daemons.length === 0 && (machine.deletedAt ?? 0) <= longAgo ? 'it has no daemon pod' : undefined;
}
