import { hasNewerRecord } from '../decide/facts/pause.js';
import { podObject } from '../decide/facts/pods.js';
import { isSurging, refreshCauses } from '../decide/index.js';
import { Failure, isTransient, messageOf } from '../errors.js';
import type { Kube } from '../kubernetes/client.js';
import { patchDetachment } from '../kubernetes/detach.js';
import { fieldIs, pathOf } from '../kubernetes/paths.js';
import { readPod } from '../kubernetes/read-pod.js';
import type { Pod } from '../model/cluster.js';
import type { Observer } from '../observe/observer.js';
import { allInOrder } from '../wait.js';
import type { PodReference } from './pod-scan.js';
import type { GuardOptions, GuardReport } from './report.js';

/** Gives every detached pod back to its ReplicaSet, unless a drain is surging it. A ReplicaSet deletes a pod that it has no use for. */
export async function putBackStrays(
  kube: Kube,
  observer: Observer,
  scanned: readonly PodReference[],
  { report, ...options }: GuardOptions & { readonly report: GuardReport },
): Promise<void> {
  const found = scanned.filter(({ isDetached }) => isDetached);
  if (found.length === 0) return;

  const lists = await Promise.all(
    found.map(({ namespace, name }) =>
      kube.list(pathOf('pods', { namespace }), readPod, { fieldSelector: fieldIs('metadata.name', name) }),
    ),
  );
  // A pod is detached only after its cause is on the Node, so the Nodes must be read later than the pods.
  await allInOrder([observer.nodes.refresh(), observer.state.refresh()]);
  const isStray = (pod: Pod): boolean => {
    const node = observer.nodes.items.find(({ name }) => name === pod.node);
    const snapshot = observer.snapshot({ node });
    return options.isRemoving || !(hasNewerRecord({ node }) || isSurging(refreshCauses(snapshot), snapshot));
  };
  const strays = lists.flatMap(({ items }) => items).filter((pod) => pod.detached && !pod.deletion && isStray(pod));

  for (const pod of strays) {
    const what = `${podObject(pod)} back to its ReplicaSet`;
    try {
      if (options.isDry) report.notes.push(`would give ${what}`);
      else if (await patchDetachment(kube, { kind: 'put-back', pod })) report.changes.push(`gave ${what}`);
      else throw new Failure('it has changed meanwhile', true);
    } catch (error) {
      if (isTransient(error)) report.passingFailure = error;
      report.problems.push(`Cannot give ${what}: ${messageOf(error)}`);
    }
  }
}
