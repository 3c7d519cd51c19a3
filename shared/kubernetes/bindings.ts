import type { Kube } from './client.js';
import { LIVE_PODS, pathOf } from './paths.js';

/** Whether any pod has no node yet. The scheduler can be in the middle of binding only such a pod. */
export async function hasUnboundPods(kube: Kube): Promise<boolean> {
  const fieldSelector = `spec.nodeName=,${LIVE_PODS}`;
  const { items, next } = await kube.page(pathOf('pods'), { fieldSelector, metadataOnly: true, limit: 1 });
  return items.length > 0 || next !== undefined;
}
