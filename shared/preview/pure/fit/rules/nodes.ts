import { toleratesCordon } from '../../../../decide/facts/returning-pods.js';
import { hasLabels, meets, tolerates } from '../../../../decide/facts/selectors.js';
import type { Node, NodeTerm, Pod } from '../../../../model/cluster.js';
import { UPSTREAM } from '../../../../names.js';
import type { Rule } from './rule.js';

export function meetsAnyTerm(node: Node, terms: readonly NodeTerm[]): boolean {
  // A term that asks for nothing matches no node.
  const meetsTerm = ({ matchExpressions = [], matchFields = [] }: NodeTerm): boolean =>
    matchExpressions.length + matchFields.length > 0 &&
    matchExpressions.every((each) => meets(node.labels, each)) &&
    matchFields.every((each) => meets({ 'metadata.name': node.name }, each));
  return terms.length === 0 || terms.some(meetsTerm);
}

export function selectsNode(pod: Pod, node: Node): boolean {
  return hasLabels(node.labels, pod.nodeSelector) && meetsAnyTerm(node, pod.nodeTerms);
}

/** The cordon's taint is left to `inService`. */
export function toleratesNode({ tolerations }: Pod, { taints }: Node): boolean {
  return taints.every(
    (taint) =>
      taint.effect === 'PreferNoSchedule' || taint.key === UPSTREAM.unschedulable || tolerates(tolerations, taint),
  );
}

export const inService: Rule = (pod, { leaving }) => {
  const ignoresCordon = toleratesCordon(pod);
  return (node) => node.isReady && !node.isFargate && (ignoresCordon || !(node.isCordoned || leaving.has(node)));
};

export const nodeSelection: Rule = (pod) => (node) => selectsNode(pod, node);

export const nodeTaints: Rule = (pod) => (node) => toleratesNode(pod, node);
