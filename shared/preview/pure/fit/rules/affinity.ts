import type { Node, PodTerm } from '../../../../model/cluster.js';
import { matchesTerm } from '../census.js';
import type { Rule } from './rule.js';

interface Domains {
  readonly key: string;
  readonly values: ReadonlySet<string>;
}

function domainsOf({ topologyKey: key }: PodTerm, nodes: readonly Node[]): Domains {
  return { key, values: new Set(nodes.flatMap(({ labels }) => labels[key] ?? [])) };
}

function isIn({ labels }: Node, { key, values }: Domains): boolean {
  const value = labels[key];
  return value !== undefined && values.has(value);
}

/** Only a pod that matches all the terms counts. One that is stopping is not relied on. */
export const podAffinity: Rule = (pod, layout) => {
  const terms = pod.placement?.affinity ?? [];
  const [first] = terms;
  if (!first) return undefined;
  const wanted = layout.census
    .matching(first)
    .filter((other) => !other.deletion && terms.every((term) => matchesTerm(term, other)));
  const domains = terms.map((term) => domainsOf(term, layout.nodesOf(wanted, term)));
  // The first of several pods that want each other's company may go anywhere.
  const isFirst = domains.every(({ values }) => values.size === 0) && terms.every((term) => matchesTerm(term, pod));
  return (node) => domains.every((each) => (isFirst ? node.labels[each.key] !== undefined : isIn(node, each)));
};

/** It works both ways: the terms of the pods that are there already keep this one out too. */
export const podAntiAffinity: Rule = (pod, layout) => {
  const { census } = layout;
  const barred = [
    ...(pod.placement?.antiAffinity ?? []).map((term) => domainsOf(term, layout.nodesOf(census.matching(term), term))),
    ...census.shunnersOf(pod).map(({ term, pods }) => domainsOf(term, layout.nodesOf(pods))),
  ];
  return barred.length > 0 ? (node) => !barred.some((domains) => isIn(node, domains)) : undefined;
};
