import { SECOND } from '../time.js';
import { within } from '../wait.js';
import type { Kube } from './client.js';
import { pathOf } from './paths.js';

/** This is a command's first request, so it also waits for the login and the connection. */
const ANSWERS_WITHIN = 5 * SECOND;

/** The caller's name, as the API server knows it. A server before Kubernetes 1.28 does not say. */
export async function whoAmI(kube: Kube): Promise<string | undefined> {
  const review = kube.create<{ status?: { userInfo?: { username?: string } } }>(pathOf('selfsubjectreviews'), {
    apiVersion: 'authentication.k8s.io/v1',
    kind: 'SelfSubjectReview',
  });
  return (await within(ANSWERS_WITHIN, review).catch(() => undefined))?.status?.userInfo?.username;
}
