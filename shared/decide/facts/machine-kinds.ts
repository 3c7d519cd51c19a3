import type { MachineKindName } from '../../config/schema.js';
import type { Labels, Machine, Pod } from '../../model/cluster.js';
import { CLUSTER_API, KARPENTER, OURS, UPSTREAM } from '../../names.js';
import { isoTime } from '../../printable.js';
import { isDaemonSetPod } from './pods.js';
import { tolerates } from './selectors.js';

/** What differs between the controllers that own instances. The steps in `rungs.ts` are the same for all of them. */
export interface MachineKind {
  /** How a target or a blocker names one, as in `machine/NAME`. */
  readonly noun: string;
  /** The controller's own finalizer, which drainward removes last, once the instance and the Node have gone. */
  readonly finalizer: string;
  /** Whether the controller has that finalizer on the Node too. */
  readonly holdsNode: boolean;
  /** Whether its controller waits for a pre-drain hook. */
  readonly hasHooks: boolean;
  /** Whether an instance that the Machine never recorded can be found by the Machine's name. */
  readonly namesItsInstance: boolean;
  /**
   * The annotations that make the controller stop waiting for its own drain, without those that the Machine has
   * already.
   */
  skipAnnotationsFor(machine: Machine, now: number): Labels;
  /** Whether the controller's own drain would evict a pod that drainward leaves where it is. */
  wouldEvict(pod: Pod): boolean;
}

const missing = (machine: Machine, ...keys: string[]): Labels =>
  Object.fromEntries(keys.filter((key) => !(key in machine.skipAnnotations)).map((key) => [key, OURS]));

const MACHINE_KINDS: Record<MachineKindName, MachineKind> = {
  openshift: {
    noun: 'machine',
    finalizer: UPSTREAM.machineFinalizer,
    holdsNode: false,
    hasHooks: true,
    namesItsInstance: true,
    skipAnnotationsFor: (machine) => missing(machine, UPSTREAM.excludeNodeDraining),
    wouldEvict: (pod) => !isDaemonSetPod(pod),
  },
  'cluster-api': {
    noun: `machine.${CLUSTER_API.group}`,
    finalizer: CLUSTER_API.finalizer,
    holdsNode: false,
    hasHooks: true,
    namesItsInstance: false,
    // With only the drain skipped, the controller would still wait for volumes, and a wedged pod would hold those for
    // ever.
    skipAnnotationsFor: (machine) => missing(machine, CLUSTER_API.excludeDrain, CLUSTER_API.excludeVolumeWait),
    wouldEvict: (pod) => !isDaemonSetPod(pod) && pod.labels[UPSTREAM.clusterApiDrain]?.toLowerCase() !== 'skip',
  },
  karpenter: {
    noun: 'nodeclaim',
    finalizer: KARPENTER.finalizer,
    holdsNode: true,
    hasHooks: false,
    namesItsInstance: false,
    // Karpenter stops waiting for pods and volumes at this time. It may have written a later one itself.
    skipAnnotationsFor: ({ skipAnnotations }, now): Labels =>
      Date.parse(skipAnnotations[KARPENTER.terminationTime] ?? '') <= now
        ? {}
        : { [KARPENTER.terminationTime]: isoTime(now) },
    wouldEvict: (pod) => !tolerates(pod.tolerations, { key: KARPENTER.disrupted, effect: 'NoSchedule' }),
  },
};

export function kindOf({ kind }: Pick<Machine, 'kind'>): MachineKind {
  return MACHINE_KINDS[kind];
}

export function machineObject(machine: Pick<Machine, 'kind' | 'name'>): string {
  return `${kindOf(machine).noun}/${machine.name}`;
}
