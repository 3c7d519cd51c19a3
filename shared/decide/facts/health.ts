import { KNOWN_FAULTS, type RepairRule } from '../../config/repair.js';
import { groupBy } from '../../group.js';
import type { Blocker } from '../../model/blocker.js';
import type { Condition, Node } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import { about } from './subject.js';

const STORM_OF_WORKERS = 1 / 5;
const STORM_OF_ZONE = 1 / 2;

/** A condition that matches a rule of `repair`, whether or not it has lasted long enough. */
export interface Fault {
  readonly condition: Condition;
  readonly rule: RepairRule;
}

/** In the order of the rules. */
export function faultsOf({ conditions = [] }: Node, rules: readonly RepairRule[]): Fault[] {
  return rules.flatMap((rule) => {
    const condition = conditions.find(({ type, status }) => type === rule.condition && status === rule.status);
    return condition && (rule.reasons?.includes(condition.reason) ?? true) ? [{ condition, rule }] : [];
  });
}

/** The conditions that a rule names, or that are well known to mean a fault. */
export function badConditions(node: Node, rules: readonly RepairRule[]): Condition[] {
  const named = faultsOf(node, rules).map(({ condition }) => condition);
  return node.conditions?.filter((each) => named.includes(each) || KNOWN_FAULTS.get(each.type) === each.status) ?? [];
}

export function conditionNotes(snapshot: Snapshot): Blocker[] {
  const { node, config } = snapshot;
  if (!node) return [];
  const named = faultsOf(node, config.repair).map(({ condition }) => condition);
  return badConditions(node, config.repair).map((condition) =>
    about(snapshot, { kind: 'bad-condition', condition, hasRule: named.includes(condition) }, condition.since),
  );
}

export interface Storm {
  readonly faulty: number;
  readonly among: number;
  /** Set if only one zone has too many. */
  readonly zone?: string;
  /** When the latest of the faults began. */
  readonly latest: number;
}

/** A sweep asks this for each of thousands of nodes, with the same list. */
const storms = new WeakMap<readonly Node[], { rules: readonly RepairRule[]; storm: Storm | undefined }>();

/** So many faults at once have one cause, such as a bad driver or a bad agent, which no repair of a node would cure. */
export function stormOf({ nodes, config: { repair: rules } }: Pick<Snapshot, 'nodes' | 'config'>): Storm | undefined {
  if (storms.get(nodes)?.rules !== rules) storms.set(nodes, { rules, storm: findStorm(nodes, rules) });
  return storms.get(nodes)?.storm;
}

function findStorm(nodes: readonly Node[], rules: readonly RepairRule[]): Storm | undefined {
  const workers = nodes.filter(({ isControlPlane, isFargate }) => !isControlPlane && !isFargate);
  const faultyIn = (some: readonly Node[]): number => some.filter((node) => faultsOf(node, rules).length > 0).length;
  const faulty = faultyIn(workers);
  if (faulty <= 1) return undefined;
  const latest = Math.max(...workers.flatMap((node) => faultsOf(node, rules)).map(({ condition }) => condition.since));
  if (faulty > workers.length * STORM_OF_WORKERS) return { faulty, among: workers.length, latest };
  const zones = [...groupBy(workers, ({ zone = '' }) => zone)];
  const [zone, own] = zones.find(([, some]) => faultyIn(some) > some.length * STORM_OF_ZONE) ?? [];
  return own && { faulty: faultyIn(own), among: own.length, zone, latest };
}

/** Whether the node has a fault that was there during a storm. */
export function hasWeatheredStorm(node: Node, { config, state }: Pick<Snapshot, 'config' | 'state'>): boolean {
  return faultsOf(node, config.repair).some(({ condition }) => condition.since <= (state?.stormAt ?? -1));
}
