import type { Labels, Requirement, Selector, Taint, Toleration } from '../../model/cluster.js';
import { UPSTREAM } from '../../names.js';

export function hasLabels(labels: Labels, wanted: Labels): boolean {
  return Object.entries(wanted).every(([key, value]) => labels[key] === value);
}

export function meets(labels: Labels, { key, operator, values = [] }: Requirement): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  switch (operator) {
    case 'In':
      return value !== undefined && values.includes(value);
    case 'NotIn':
      return value === undefined || !values.includes(value);
    case 'Exists':
      return value !== undefined;
    case 'DoesNotExist':
      return value === undefined;
    case 'Gt':
      return wholeNumber(value) > wholeNumber(values[0]);
    case 'Lt':
      return wholeNumber(value) < wholeNumber(values[0]);
    default:
      return false;
  }
}

/** Kubernetes compares only whole numbers, so a label that is empty or has other text matches neither `Gt` nor `Lt`. */
function wholeNumber(text: string | undefined): number {
  return /^[+-]?\d+$/.test(text ?? '') ? Number(text) : Number.NaN;
}

export function selects({ matchLabels = {}, matchExpressions = [] }: Selector, labels: Labels): boolean {
  return hasLabels(labels, matchLabels) && matchExpressions.every((requirement) => meets(labels, requirement));
}

export function usesHash({ matchLabels = {}, matchExpressions = [] }: Selector): boolean {
  return UPSTREAM.templateHash in matchLabels || matchExpressions.some(({ key }) => key === UPSTREAM.templateHash);
}

export function tolerates(tolerations: readonly Toleration[], taint: Taint): boolean {
  return tolerations.some(
    ({ key, operator, value, effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === 'Exists' || (value ?? '') === (taint.value ?? '')),
  );
}
