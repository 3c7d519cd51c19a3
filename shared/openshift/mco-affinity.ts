import { unless } from '../kubernetes/answer.js';
import type { Kube } from '../kubernetes/client.js';
import { pathOf } from '../kubernetes/paths.js';
import type { WireDaemonSet } from '../kubernetes/wire.js';
import type { NodeTerm, Requirement } from '../model/cluster.js';
import { KEYS, MCO } from '../names.js';

const PATH = pathOf('daemonsets', { namespace: MCO.namespace, name: MCO.daemonSet });
const REQUIREMENT: Requirement = { key: KEYS.deleting, operator: 'DoesNotExist' };

export function findDaemonSet(kube: Kube): Promise<WireDaemonSet | undefined> {
  return kube.find(PATH);
}

export function termsOf(daemonSet: WireDaemonSet): readonly NodeTerm[] {
  const affinity = daemonSet.spec?.template.spec?.affinity?.nodeAffinity;
  return affinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
}

function isOurs({ key, operator }: Requirement): boolean {
  return key === REQUIREMENT.key && operator === REQUIREMENT.operator;
}

function isEmpty({ matchExpressions, matchFields }: NodeTerm): boolean {
  return !matchExpressions?.length && !matchFields?.length;
}

/**
 * A node need match only one term, so each term needs the requirement. An empty term matches no node, and must stay
 * that way.
 */
export function withAffinity(terms: readonly NodeTerm[]): NodeTerm[] {
  if (terms.length === 0) return [{ matchExpressions: [REQUIREMENT] }];
  return terms.map((term) =>
    isEmpty(term) || term.matchExpressions?.some(isOurs)
      ? term
      : { ...term, matchExpressions: [...(term.matchExpressions ?? []), REQUIREMENT] },
  );
}

export function withoutAffinity(terms: readonly NodeTerm[]): NodeTerm[] {
  const stripped = terms.map((term) => {
    if (!term.matchExpressions?.some(isOurs)) return term;
    const others = term.matchExpressions.filter((requirement) => !isOurs(requirement));
    return { ...term, matchExpressions: others.length > 0 ? others : undefined };
  });
  // A term that held only our requirement means that there was no affinity before ours, so none is left.
  return stripped.some((term, index) => isEmpty(term) && term !== terms[index]) ? [] : stripped;
}

export function isSame(a: readonly NodeTerm[], b: readonly NodeTerm[]): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}

export function hasAffinity(daemonSet: WireDaemonSet): boolean {
  return isSame(termsOf(daemonSet), withAffinity(termsOf(daemonSet)));
}

/** A merge patch that sets these terms, and leaves no empty affinity object behind. */
export function affinityPatch(daemonSet: WireDaemonSet, terms: readonly NodeTerm[]): object {
  const { nodeAffinity, ...otherKinds } = daemonSet.spec?.template.spec?.affinity ?? {};
  const required = {
    requiredDuringSchedulingIgnoredDuringExecution: terms.length > 0 ? { nodeSelectorTerms: terms } : null,
  };
  const keepsNodeAffinity = terms.length > 0 || nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution;
  const withoutNodeAffinity = Object.keys(otherKinds).length > 0 ? { nodeAffinity: null } : null;
  return {
    spec: { template: { spec: { affinity: keepsNodeAffinity ? { nodeAffinity: required } : withoutNodeAffinity } } },
  };
}

/** False if the DaemonSet has changed since it was read. */
export async function setTerms(kube: Kube, daemonSet: WireDaemonSet, terms: readonly NodeTerm[]): Promise<boolean> {
  const metadata = { resourceVersion: daemonSet.metadata?.resourceVersion };
  return (await kube.patch(PATH, { metadata, ...affinityPatch(daemonSet, terms) }).catch(unless(409))) !== undefined;
}
