import type { MachineKindName } from '../../config/schema.js';
import { groupBy } from '../../group.js';
import type { Labels, Machine, Pod } from '../../model/cluster.js';
import { CLUSTER_API, KARPENTER, OURS, UPSTREAM } from '../../names.js';
import { isoTime } from '../../printable.js';
import { SECOND } from '../../time.js';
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
  /** Whether its controller gives the pods of a silent node only a second to stop. */
  readonly hurriesSilentNodes: boolean;
  /**
   * The annotations that make the controller stop waiting for its own drain, without those that the Machine has
   * already. `running` has the pods that are left, and that the controller would still stop.
   */
  skipAnnotationsFor(machine: Machine, now: number, running: readonly Pod[]): Labels;
  /** Whether the controller's own drain would evict a pod that drainward leaves where it is. */
  wouldEvict(pod: Pod): boolean;
}

const missing = (machine: Machine, ...keys: string[]): Labels =>
  Object.fromEntries(keys.filter((key) => !(key in machine.skipAnnotations)).map((key) => [key, OURS]));

/** Karpenter looks at a node every 5 s, and a kubelet needs a moment to report that a pod has stopped. */
const BETWEEN_TIERS = 10 * SECOND;

/**
 * Karpenter stops waiting for pods and volumes at its termination time, and cuts any grace that does not fit before it.
 * So the time leaves room for each of Karpenter's tiers in turn, and is brought forward once they have all gone.
 */
function terminationTime({ waitsEndAt, record }: Machine, now: number, running: readonly Pod[]): Labels {
  if (record?.handedOverAt !== undefined && running.length > 0) return {};
  const tiers = groupBy(
    running,
    (pod) => `${pod.priorityClass?.startsWith('system-') === true} ${isDaemonSetPod(pod)}`,
  );
  const time = [...tiers.values()].reduce(
    (sum, pods) => sum + Math.max(...pods.map(({ graceSeconds }) => graceSeconds)) * SECOND + BETWEEN_TIERS,
    now,
  );
  // The owner's own time is never put off.
  return waitsEndAt !== undefined && waitsEndAt <= time ? {} : { [KARPENTER.terminationTime]: isoTime(time) };
}

const MACHINE_KINDS: Record<MachineKindName, MachineKind> = {
  openshift: {
    noun: 'machine',
    finalizer: UPSTREAM.machineFinalizer,
    holdsNode: false,
    hasHooks: true,
    namesItsInstance: true,
    hurriesSilentNodes: true,
    skipAnnotationsFor: (machine) => missing(machine, UPSTREAM.excludeNodeDraining),
    wouldEvict: (pod) => !isDaemonSetPod(pod),
  },
  'cluster-api': {
    noun: `machine.${CLUSTER_API.group}`,
    finalizer: CLUSTER_API.finalizer,
    holdsNode: false,
    hasHooks: true,
    namesItsInstance: false,
    hurriesSilentNodes: true,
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
    hurriesSilentNodes: false,
    skipAnnotationsFor: terminationTime,
    wouldEvict: (pod) => !tolerates(pod.tolerations, { key: KARPENTER.disrupted, effect: 'NoSchedule' }),
  },
};

export function kindOf({ kind }: Pick<Machine, 'kind'>): MachineKind {
  return MACHINE_KINDS[kind];
}

export function machineObject(machine: Pick<Machine, 'kind' | 'name'>): string {
  return `${kindOf(machine).noun}/${machine.name}`;
}
