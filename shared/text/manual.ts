import type { Finding } from '../model/finding.js';

/** Gives the section that explains a blocker or a finding of `check`, as a path from the root of the package. */
export function sectionFor(kind: Finding['kind']): string {
  return `docs/blockers.md#${kind}`;
}
