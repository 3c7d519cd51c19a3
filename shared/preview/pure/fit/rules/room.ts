import type { Rule } from './rule.js';

/** Sums of fractions of a CPU are not exact. */
const ROUNDING = 1e-9;

/** Covers the number of pods, and extended resources too. A request of 0 fits even a node that is overcommitted. */
export const nodeResources: Rule = ({ requests }, layout) => {
  const wanted = Object.entries({ ...requests, pods: 1 }).filter(([, amount]) => amount > 0);
  return (node) => {
    const used = layout.usedOn(node);
    return wanted.every(([name, amount]) => (used[name] ?? 0) + amount <= (node.allocatable[name] ?? 0) + ROUNDING);
  };
};

export const hostPorts: Rule = ({ placement }, layout) => {
  const wanted = placement?.ports;
  if (!wanted) return undefined;
  const isWanted = ({ port, address }: (typeof wanted)[number]): boolean =>
    wanted.some((own) => own.port === port && (!own.address || !address || own.address === address));
  return (node) => !layout.podsOn(node).some((other) => other.placement?.ports?.some(isWanted));
};
