import type { Budget, Pod } from '../../model/cluster.js';
import type { Deployment, SurgeDelay, SurgeObstacle, Workloads } from '../../model/workloads.js';
import { KEYS, UPSTREAM } from '../../names.js';
import { budgetsOf } from '../facts/budgets.js';
import { deploymentOf, mayBelongToDeployment, replicasOf } from '../facts/replicas.js';
import { toleratesCordon } from '../facts/returning-pods.js';
import { selects, usesHash } from '../facts/selectors.js';

/**
 * What the pod's annotation asks for. Any value but "true" means never, because running no second copy is the safe
 * choice.
 */
export function wishOf(pod: Pod): 'always' | 'never' | undefined {
  const value = pod.annotations[KEYS.surge]?.toLowerCase();
  return value === undefined ? undefined : value === 'true' ? 'always' : 'never';
}

/** Why the pod cannot be surged, judging only by the pod and its budgets. */
export function ownObstacle(pod: Pod, budgets: readonly Budget[]): SurgeObstacle | undefined {
  if (!mayBelongToDeployment(pod)) return { kind: 'no-deployment' };
  if (wishOf(pod) === 'never') return { kind: 'opted-out' };
  if (pod.ownDisk) return { kind: 'single-node-volume', object: pod.ownDisk };
  if (toleratesCordon(pod)) return { kind: 'same-node' };
  const covering = budgetsOf(pod, budgets);
  const onHash = covering.find(({ selector = {} }) => usesHash(selector));
  if (onHash) return { kind: 'selects-hash', object: `poddisruptionbudget/${onHash.key}` };
  const forbidding = wishOf(pod) === 'always' ? undefined : covering.find(({ forbidsMoving }) => forbidsMoving);
  return forbidding && { kind: 'never-move', object: `poddisruptionbudget/${forbidding.key}` };
}

/** Why the Deployment allows no extra pod. This also ends a surge that has begun. */
export function whyNoExtraPod({ replicas, isRecreated, maxSurge }: Deployment): SurgeObstacle | undefined {
  if (replicas === 0) return { kind: 'scaled-to-zero' };
  if (isRecreated) return { kind: 'recreate' };
  return maxSurge === 0 ? { kind: 'no-max-surge' } : undefined;
}

/** Why the pod cannot be surged, judging by the objects in its namespace that could be read. */
export function namespaceObstacle(pod: Pod, workloads: Workloads): SurgeObstacle | undefined {
  const { controllers, surroundings } = workloads;
  if (!controllers) return undefined;
  const deployment = deploymentOf(pod, workloads);
  if (!deployment) return { kind: 'no-deployment' };
  const forbidden = whyNoExtraPod(deployment);
  if (forbidden) return forbidden;
  if (deployment.isPaused) return { kind: 'paused' };
  if (deployment.namesItsNode) return { kind: 'same-node' };
  const claim = surroundings && pod.claims.find((each) => !surroundings.shareableClaims.has(each));
  if (claim) return { kind: 'single-node-volume', object: `persistentvolumeclaim/${claim}` };
  const { [UPSTREAM.templateHash]: _, ...withoutHash } = pod.labels;
  const user = surroundings?.hashUsers.find(
    ({ selector }) => selects(selector, pod.labels) !== selects(selector, withoutHash),
  );
  return user && { kind: 'selects-hash', object: user.object };
}

/**
 * Why the surge cannot begin yet. It counts the pods itself, because the Deployment's status lags behind a detachment.
 */
export function delayOf(pod: Pod, workloads: Workloads, deployment: Deployment): SurgeDelay | undefined {
  const replicas = replicasOf(pod, workloads);
  const attached = replicas.filter(({ detached }) => !detached);
  const extra = replicas.length - attached.length;
  if (extra >= deployment.maxSurge) return 'max-surge';
  const isSettled =
    !deployment.isRollingOut &&
    attached.length <= deployment.replicas &&
    attached.every(({ owner }) => owner?.uid === pod.owner?.uid) &&
    attached.filter(({ isReady }) => isReady).length + extra >= deployment.replicas;
  return isSettled ? undefined : 'unsettled';
}
