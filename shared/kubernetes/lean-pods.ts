import { isFinished } from '../decide/facts/pods.js';
import type { Pod } from '../model/cluster.js';
import type { Resident } from '../model/placement.js';
import { readPod } from './read-pod.js';
import type { WirePod } from './wire.js';

/** The fields that the replicas of a workload mostly have in common. */
const COMMON = [
  'namespace',
  'node',
  'labels',
  'annotations',
  'owner',
  'tolerations',
  'claims',
  'emptyDirs',
  'requests',
  'nodeSelector',
  'nodeTerms',
  'placement',
] as const satisfies readonly (keyof Pod)[];

/** Reads pods so that equal fields are kept in memory only once. That lets all the pods of a large cluster fit. */
export function leanPodReader(): (wire: WirePod) => Pod {
  const known = new Map<string, unknown>();
  return (wire) => {
    const pod = readPod(wire);
    const fields: Partial<Record<keyof Pod, unknown>> = pod;
    for (const name of COMMON) {
      const key = JSON.stringify(pod[name]);
      if (known.has(key)) fields[name] = known.get(key);
      else known.set(key, pod[name]);
    }
    return pod;
  };
}

/** Keeps still less, for a pod that matters only for the place that it takes. */
export function residentReader(): (wire: WirePod) => Resident | undefined {
  const read = leanPodReader();
  return (wire) => {
    const pod = read(wire);
    const { uid, name, namespace, node, labels, owner, isReady, deletion, requests, claims, placement } = pod;
    return isFinished(pod)
      ? undefined
      : { uid, name, namespace, node, labels, owner, isReady, deletion, requests, claims, placement };
  };
}
