import type { Pod } from '../../model/cluster.js';
import type { DrainOptions } from '../../model/decision.js';
import { SECOND } from '../../time.js';
import { lastMoment, MARGIN, stopTime } from '../facts/deadlines.js';
import { AWAITED_JOBS, hasOwnOrder, isAwaitedJob, isMountHelper, isNodeService, orderOf } from '../facts/pods.js';

/** However near the deadline is, a node service waits this long, so that the pods that need it can leave first. */
const HEAD_START = 3 * SECOND;
const LEAST_SERVICE_TIME = 2 * MARGIN;

/** When each of the pods that must leave has its turn. */
export interface Schedule {
  /** Lower numbers leave first. */
  orderOf(pod: Pod): number;
  /** The pod is a node service, and volumes that may need it are still being unmounted. */
  awaitsUnmounts(pod: Pod): boolean;
  /** When the pod must have gone. That is before the drain's deadline if a node service is to stop after it. */
  deadlineOf(pod: Pod): number | undefined;
  /** The pod's last moment, from which its budget, its tier and its opt-outs no longer hold it. */
  dueAt(pod: Pod): number | undefined;
}

export function scheduleOf(leaving: readonly Pod[], options: DrainOptions, { isUnmounting = false } = {}): Schedule {
  const { now, since, deadline, halfway } = options;
  const users = leaving.filter((pod) => !isNodeService(pod));
  const services = leaving.filter((pod) => isNodeService(pod) && !pod.deletion);
  const chosenOrders = leaving.filter(hasOwnOrder).map(orderOf);
  // A Job that is awaited goes late, but not after a pod that has asked to outlast it.
  const ownOrder = (pod: Pod): number => {
    if (!isAwaitedJob(pod, options) || hasOwnOrder(pod)) return orderOf(pod);
    const later = chosenOrders.filter((order) => order > orderOf(pod));
    return Math.max(orderOf(pod), Math.min(AWAITED_JOBS, ...later.map((order) => order - 1)));
  };
  const lastMount = Math.max(...users.filter(({ hasVolumes }) => hasVolumes).map(ownOrder));
  const orderHere = (pod: Pod): number =>
    isMountHelper(pod) && !hasOwnOrder(pod) ? Math.max(orderOf(pod), lastMount + 1) : ownOrder(pod);
  const awaitsUnmounts = (pod: Pod): boolean => isUnmounting && isNodeService(pod);
  if (deadline === undefined)
    return { orderOf: orderHere, awaitsUnmounts, deadlineOf: () => undefined, dueAt: () => undefined };

  /**
   * A pod must end early enough for the node services to stop after it. They get their grace, but at most a quarter of
   * the time from `start` to the deadline.
   */
  const endOf = (pod: Pod, start: number): number => {
    const later = isNodeService(pod) ? [] : services.filter((service) => orderHere(service) > orderHere(pod));
    if (later.length === 0) return deadline;
    const wanted = Math.max(...later.map((service) => stopTime(service))) + MARGIN;
    return deadline - Math.max(LEAST_SERVICE_TIME, Math.min(wanted, (deadline - start) / 4));
  };
  return {
    orderOf: orderHere,
    awaitsUnmounts,
    deadlineOf: (pod) => endOf(pod, Math.max(now, halfway)),
    dueAt(pod) {
      const isNeeded =
        awaitsUnmounts(pod) || (isNodeService(pod) && users.some((user) => orderHere(user) < orderHere(pod)));
      const last = isNeeded ? Math.max(deadline - MARGIN, since + HEAD_START) : lastMoment(pod, endOf(pod, halfway));
      return Math.max(halfway, last);
    },
  };
}
