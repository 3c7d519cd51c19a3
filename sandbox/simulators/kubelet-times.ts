/** How long a kubelet takes, in milliseconds. These were measured on Kubernetes 1.34 with containerd. */
export const REAL_KUBELET_TIMES = {
  /** A container has this long after SIGTERM, even if its grace is used up. */
  leastAfterSigterm: 2000,
  /** The Node's `volumesInUse` changes only with this report. */
  reportEvery: 10_000,
  /** This depends on the driver. It is over after the pod's object has gone. */
  unstage: 200,
  /** The pause after a failed unpublish doubles up to this. */
  longestUnmountPause: 122_000,
  /** After a reboot, pods show their old Ready for this long. */
  oldReadyLasts: 1000,
  /** The Node stays Ready for this long after its power has gone. */
  powerLossNoticedAfter: 43_000,
  /** The same, when EC2 has begun to terminate its instance. */
  shutdownNoticedAfter: 43_000,
};

/** The times in force for every simulated kubelet of this process. The tests shorten them. */
export const kubeletTimes = { ...REAL_KUBELET_TIMES };
