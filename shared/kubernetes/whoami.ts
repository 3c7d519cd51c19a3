import { LINGERS_AFTER, within } from '../wait.js';
import type { Kube } from './client.js';
import { pathOf } from './paths.js';

/** The caller's name, as the API server knows it. A server before Kubernetes 1.28 does not say. */
export async function whoAmI(kube: Kube): Promise<string | undefined> {
  const review = kube.create<{ status?: { userInfo?: { username?: string } } }>(pathOf('selfsubjectreviews'), {
    apiVersion: 'authentication.k8s.io/v1',
    kind: 'SelfSubjectReview',
  });
  return (await within(2 * LINGERS_AFTER, review).catch(() => undefined))?.status?.userInfo?.username;
}
