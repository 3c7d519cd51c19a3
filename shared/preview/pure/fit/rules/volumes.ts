import type { Resident, Volume } from '../../../../model/placement.js';
import type { Census } from '../census.js';
import { meetsAnyTerm } from './nodes.js';
import type { Rule } from './rule.js';

export function volumesUsedBy({ claims }: Resident, { storage }: Census): Volume[] {
  return claims.flatMap((claim) => storage.volumesByClaim.get(claim) ?? []);
}

export const volumeReach: Rule = (pod, { census }) => {
  const reach = volumesUsedBy(pod, census).flatMap((volume) => volume.reach);
  return reach.length > 0 ? (node) => reach.every((terms) => meetsAnyTerm(node, terms)) : undefined;
};

/** The scheduler may bind such a pod elsewhere, but it cannot start there while another pod has its volume. */
export const volumeInUse: Rule = (pod, layout) => {
  const { census } = layout;
  const exclusive = pod.claims.filter((claim) => census.storage.volumesByClaim.get(claim)?.isExclusive);
  const users = exclusive.flatMap((claim) => census.usersOf(claim)).filter(({ deletion }) => !deletion);
  const holders = layout.nodesOf(users.filter(({ uid }) => uid !== pod.uid));
  return holders.length > 0 ? (node) => holders.every((holder) => holder === node) : undefined;
};

export const volumeLimits: Rule = (pod, layout) => {
  const { census } = layout;
  const attachmentsOf = (user: Resident): NonNullable<Volume['attachment']>[] =>
    volumesUsedBy(user, census).flatMap(({ attachment }) => attachment ?? []);
  const own = attachmentsOf(pod);
  if (own.length === 0) return undefined;
  return (node) => {
    const limits = census.storage.limits.get(layout.modelOf(node).name);
    if (!limits) return true;
    const coming = [...own, ...layout.arrivedOn(node).flatMap(attachmentsOf)].map(({ name }) => name);
    const all = [...new Set([...node.attachedVolumes, ...coming])];
    const countOf = (driver: string): number => all.filter((name) => name.includes(`/${driver}^`)).length;
    return own.every(({ driver }) => countOf(driver) <= (limits[driver] ?? Number.POSITIVE_INFINITY));
  };
};
