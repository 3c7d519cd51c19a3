import { SECOND } from './time.js';

/**
 * The fixed waits that a scenario has to sit through, in milliseconds. They travel with the configuration, so that
 * tests can change them, but they are no key of it. A limit that only bounds patience, such as a request's timeout,
 * does not belong here.
 */
export const REAL_TIMINGS = {
  /** Until the scheduler has seen the cordon, it could still put a new pod on the node. */
  schedulerHearsWithin: SECOND,
  firstPauseAfterRefusal: 8 * SECOND,
  /**
   * System-critical pods go ahead when the applications have been refused for this long, because an operator may be
   * waiting for one of them to leave first.
   */
  deadlockAfter: 30 * SECOND,
  /** A kubelet can add 2 s to a pod's first grace and 2 s to a second one, and then has to report the end. */
  secondGraceOverrun: 6 * SECOND,
  /** A list that was denied is tried again after this long at first. */
  firstPauseAfterDenial: SECOND,
  /** EC2 is asked this often, because a stopped instance can start at any moment and its node must then return. */
  checkWhileDownEvery: 2 * SECOND,
  askBalancersEvery: 5 * SECOND,
  /** A runner that dies while it asks the balancers holds up the others for this long. */
  balancerClaimLasts: 20 * SECOND,
  /** A step leaves the waiting to the state machine once nothing has moved for this long. */
  stepIdleAfter: 10 * SECOND,
  rollLooksEvery: SECOND,
  /** A runner takes over a command whose claim it has watched go unrenewed for this long. */
  claimLasts: 30 * SECOND,
  /** A reboot or a change of size that may never have been sent is asked for again only when it would long have shown. */
  callShowsWithin: 120 * SECOND,
  /** A call that could not be sent within this part of that time is dropped, and decided again. */
  callIsSentWithin: 30 * SECOND,
  askOwnerEvery: 2 * SECOND,
  /** A zone that had no capacity is tried again after this long. */
  launchAgainAfter: 30 * SECOND,
  /** A MachineSet creates the successor of a deleted Machine within this time. */
  successorAppearsWithin: 5 * SECOND,
  /** A node that a repair has rebooted stays cordoned if its condition has not cleared within this time. */
  faultClearsWithin: 900 * SECOND,
  /** A roll reports a wait only after this long, so that a replacement that is merely starting prints nothing. */
  rollTellsAfter: 5 * SECOND,
  /** The functions announce a roll's wait once nothing has moved for this long, which is more than a boot takes. */
  rollAnnouncesAfter: 300 * SECOND,
};

export type Timings = Readonly<typeof REAL_TIMINGS>;
