import { Refused } from '../errors.js';
import type { Kube } from '../kubernetes/client.js';
import type { WireDaemonSet } from '../kubernetes/wire.js';
import type { NodeTerm } from '../model/cluster.js';
import { MCO } from '../names.js';
import { findDaemonSet, isSame, setTerms, termsOf } from '../openshift/mco-affinity.js';
import { readRelease } from '../openshift/release.js';

/** One step of `install` or `uninstall`, which is shown before it is made. */
export interface Change {
  readonly text: string;
  make(): Promise<unknown>;
}

export interface Proposal {
  readonly changes: Change[];
  readonly notes: string[];
}

/** Returns undefined if the cluster has no MCO, or if its daemon has these terms already. */
export async function affinityChange(
  kube: Kube,
  verb: string,
  transform: (terms: readonly NodeTerm[]) => NodeTerm[],
): Promise<(Change & { daemonSet: WireDaemonSet; terms: NodeTerm[] }) | undefined> {
  const daemonSet = await findDaemonSet(kube);
  const terms = daemonSet && transform(termsOf(daemonSet));
  if (!daemonSet || !terms || isSame(terms, termsOf(daemonSet))) return undefined;
  const text = `${verb} DaemonSet ${MCO.namespace}/${MCO.daemonSet}; every daemon pod will restart once`;
  // Read the DaemonSet again, because its status may have changed while a person read the question.
  const make = async (): Promise<void> => {
    for (;;) {
      const fresh = await findDaemonSet(kube);
      if (!fresh || (await setTerms(kube, fresh, transform(termsOf(fresh))))) return;
    }
  };
  return { text, make, daemonSet, terms };
}

export async function refuseDuringUpgrade(kube: Kube): Promise<void> {
  if (!(await readRelease(kube)).isUpgrading) return;
  throw new Refused(
    'The cluster is being upgraded, and this would restart the machine-config-daemon. Try again afterwards.',
  );
}
