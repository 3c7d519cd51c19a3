import { toleratesCordon } from '../../../../decide/facts/returning-pods.js';
import type { Node, Pod, Spread } from '../../../../model/cluster.js';
import { countByDomain, matchesTerm } from '../census.js';
import type { Layout } from '../layout.js';
import { selectsNode, toleratesNode } from './nodes.js';
import type { Rule } from './rule.js';

export const topologySpread: Rule = (pod, layout) => {
  const constraints = pod.placement?.spread;
  if (!constraints) return undefined;
  const keys = constraints.map(({ topologyKey }) => topologyKey);
  const tests = constraints.map((constraint) => withinSkew(constraint, keys, pod, layout));
  return (node) => tests.every((test) => test(node));
};

/**
 * A cordoned node is still a domain, unless the constraint honours taints. So the node that is being drained soon has
 * the fewest pods, and keeps every other domain from taking more.
 */
function withinSkew(constraint: Spread, keys: readonly string[], pod: Pod, layout: Layout): (node: Node) => boolean {
  const { topologyKey, maxSkew, minDomains, honoursAffinity, honoursTaints, selector } = constraint;
  const { census, leaving } = layout;
  const mindsCordon = honoursTaints && !toleratesCordon(pod);
  const domainNow = (node: Node): string | undefined => {
    const counts =
      keys.every((key) => node.labels[key] !== undefined) &&
      (!honoursAffinity || selectsNode(pod, node)) &&
      (!honoursTaints || toleratesNode(pod, node)) &&
      !(mindsCordon && node.isCordoned);
    return counts ? node.labels[topologyKey] : undefined;
  };
  const sort = [
    topologyKey,
    keys,
    honoursAffinity && [pod.nodeSelector, pod.nodeTerms],
    honoursTaints && pod.tolerations,
  ];
  const sizes = census.domainSizes(JSON.stringify(sort), domainNow);
  const [lost, gained] = [
    countByDomain(mindsCordon ? leaving : [], domainNow),
    countByDomain(layout.newNodes, domainNow),
  ];
  const domains =
    sizes.size -
    [...lost].filter(([domain, count]) => sizes.get(domain) === count && !gained.has(domain)).length +
    [...gained.keys()].filter((domain) => !sizes.has(domain)).length;

  // The scheduler counts no pod for a selector that is empty.
  const counted = selector?.matchExpressions?.length ? census.matching(constraint) : [];
  const nodes = layout.nodesOf(
    counted.filter(({ deletion }) => !deletion),
    constraint,
  );
  const counts = countByDomain(nodes, (node) => (mindsCordon && leaving.has(node) ? undefined : domainNow(node)));
  const fewest = counts.size < Math.max(domains, minDomains) ? 0 : Math.min(...counts.values());
  const most = fewest + maxSkew - (matchesTerm(constraint, pod) ? 1 : 0);
  return ({ labels }) => {
    const domain = labels[topologyKey];
    return domain !== undefined && (counts.get(domain) ?? 0) <= most;
  };
}
