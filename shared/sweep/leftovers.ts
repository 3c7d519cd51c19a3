import { mayWrite } from '../decide/facts/pause.js';
import { deathOccurrence, mayRecreateNodes } from '../decide/index.js';
import { findLostNodes } from '../kubernetes/lost-nodes.js';
import { findLeftAwsMachines } from '../machines/aws-machines.js';
import type { Explained } from '../model/blocker.js';
import type { Hint } from '../model/trigger.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { explainAll } from '../text/blockers.js';

/** A hint for each terminated instance that has lost its Node, but not its volumes. */
export async function hintsForLostNodes({ kube, aws, signal }: Ports, observer: Observer): Promise<Hint[]> {
  const snapshot = observer.snapshot();
  const lost = mayWrite(snapshot) && mayRecreateNodes(snapshot) ? await findLostNodes(kube, snapshot.nodes) : [];
  const ids = lost.map(({ instanceId }) => instanceId);
  if (ids.length === 0) return [];
  const instances = await (await aws.ec2()).byIds(ids, signal);
  return [...instances.values()]
    .filter(({ state }) => state === 'terminated')
    .map((instance) => ({
      cause: 'dead-instance',
      occurrence: deathOccurrence(instance.state, instance),
      instanceId: instance.id,
    }));
}

export async function reportAwsMachines({ kube, config }: Ports, observer: Observer): Promise<Explained[]> {
  if (!config.machineKinds.includes('cluster-api')) return [];
  return explainAll(await findLeftAwsMachines(kube, observer.machines.all), { config }, '');
}
