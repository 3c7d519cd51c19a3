import { hasStraySeal } from '../decide/facts/marks.js';
import { hasNewerRecord } from '../decide/facts/pause.js';
import { removeSeal } from '../kubernetes/nodes.js';
import type { Node } from '../model/cluster.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import type { GuardOptions, GuardReport } from './report.js';
import { emptyReport, mayGuard } from './report.js';

/** Removes the seals whose record has been deleted or changed by somebody else. */
export async function removeStraySeals(
  { kube }: Ports,
  observer: Observer,
  options: GuardOptions,
): Promise<GuardReport> {
  const report = emptyReport();
  const isStray = (node: Node): boolean =>
    hasStraySeal(node) && !hasNewerRecord({ node }) && mayGuard(observer.snapshot({ node }), options);
  for (const node of observer.nodes.items.filter(isStray))
    if (await removeSeal(kube, node)) report.changes.push(`removed a stray seal from node/${node.name}`);
  return report;
}
