import { onTestFinished } from 'vitest';
import { kubeletTimes, REAL_KUBELET_TIMES } from '../../sandbox/simulators/kubelet-times.js';
import { REAL_TIMINGS } from '../../shared/timings.js';

/** The pause after a refusal and the time to a deadlock stay real, because they decide which requests a test sees. */
const QUICK_TIMINGS = {
  ...REAL_TIMINGS,
  schedulerHearsWithin: 300,
  secondGraceOverrun: 100,
  firstPauseAfterDenial: 50,
  checkWhileDownEvery: 500,
  askBalancersEvery: 500,
  balancerClaimLasts: 3000,
  stepIdleAfter: 2000,
  rollLooksEvery: 250,
  rollTellsAfter: 500,
  rollAnnouncesAfter: 2000,
  claimLasts: 3000,
  callShowsWithin: 9000,
  callIsSentWithin: 5000,
  askOwnerEvery: 300,
  launchAgainAfter: 1000,
};

/** The simulated kubelets keep the real order of events. Some tests need a Node that stays Ready while it is terminated. */
const QUICK_KUBELET_TIMES = {
  leastAfterSigterm: 300,
  reportEvery: 100,
  unstage: 50,
  longestUnmountPause: 200,
  oldReadyLasts: 200,
  powerLossNoticedAfter: 5,
  shutdownNoticedAfter: 15_000,
};
Object.assign(kubeletTimes, QUICK_KUBELET_TIMES);

/** Changes the simulated kubelets' times for the rest of the running test. */
export function useKubeletTimes(changes) {
  Object.assign(kubeletTimes, changes);
  onTestFinished(() => void Object.assign(kubeletTimes, QUICK_KUBELET_TIMES));
}

export const useRealKubeletTimes = () => useKubeletTimes(REAL_KUBELET_TIMES);

/** For a test that counts refusals. No test lasts this long, so a refused pod is asked only once. */
export const ASKING_ONCE = { firstPauseAfterRefusal: 600_000 };

let inForce = QUICK_TIMINGS;

/** Changes timings for what the running test starts from now on. */
export function useTimings(changes) {
  inForce = { ...inForce, ...changes };
  onTestFinished(() => {
    inForce = QUICK_TIMINGS;
  });
}

export const useRealTimings = () => useTimings(REAL_TIMINGS);
export const timingsInForce = () => inForce;
export const timingsEnv = () => ({ DRAINWARD_TIMINGS: JSON.stringify(inForce) });

/** A shorter pause does not make the checker less patient, because a busy machine is as late as ever. */
export const checkerTimings = () => ({
  deadlockAfterMs: inForce.deadlockAfter,
  firstPauseAfterRefusalMs: Math.max(inForce.firstPauseAfterRefusal, REAL_TIMINGS.firstPauseAfterRefusal),
});
