import type { Kube } from './client.js';
import { LIVE_PODS, pathOf } from './paths.js';

/** Whether any pod has no node yet. If every pod has one, the scheduler cannot be in the middle of a binding. */
export async function hasUnboundPods(kube: Kube): Promise<boolean> {
  const fieldSelector = `spec.nodeName=,${LIVE_PODS}`;
  const { items, next } = await kube.page(pathOf('pods'), { fieldSelector, metadataOnly: true, limit: 1 });
  return items.length > 0 || next !== undefined;
}
