import { DAEMON_APPEARS_WITHIN } from '../decide/facts/nodes.js';
import { isDaemonSetPod, workloadOf } from '../decide/facts/pods.js';
import { isServing } from '../decide/facts/replicas.js';
import { machineAwaitingSuccessor } from '../decide/index.js';
import type { Node, Pod } from '../model/cluster.js';
import type { Snapshot, Successor } from '../model/decision.js';
import { belongTogether } from '../targets/pairing.js';
import { allInOrder } from '../wait.js';
import type { Observer } from './observer.js';

/** Reads what a MachineSet has started since it was told to delete this Machine, if the deletion may wait for that. */
export async function readSuccessors(observer: Observer, snapshot: Snapshot): Promise<Successor[] | undefined> {
  const deleted = machineAwaitingSuccessor(snapshot);
  if (!deleted || !snapshot.node) return undefined;
  const daemonsOn = async ({ name }: Node): Promise<Pod[]> => {
    await observer.pods(name).refresh();
    return observer.podsOn(name).filter(isDaemonSetPod);
  };
  const [before] = await allInOrder([daemonsOn(snapshot.node), observer.machines.refresh(), observer.nodes.refresh()]);
  const started = observer.machines.items.filter(
    ({ owner, createdAt, deletedAt, hasFailed }) =>
      owner?.name === deleted.owner?.name && createdAt >= deleted.deletedAt && deletedAt === undefined && !hasFailed,
  );
  return allInOrder(
    started.map(async (machine) => {
      const node = observer.nodes.items.find((each) => belongTogether(each, machine));
      const pods = node ? await daemonsOn(node) : [];
      const isNew = !node || snapshot.now < node.readyChangedAt + DAEMON_APPEARS_WITHIN;
      const isLacking = (daemon: string): boolean => {
        const own = pods.filter((pod) => workloadOf(pod) === daemon);
        return own.length > 0 ? !own.some(isServing) : isNew;
      };
      return { machine, node, lacks: before.filter(isServing).map(workloadOf).filter(isLacking) };
    }),
  );
}
