import { leaveBalancers } from './balancers.js';
import { evictPods } from './evict-stage.js';
import { freePods } from './free.js';
import { settleCordon } from './settle.js';
import type { Stages } from './stage.js';
import { DONE } from './stage.js';
import { detachFreedVolumes, detachVolumes } from './volumes.js';

export type DrainKind = 'orderly' | 'forced' | 'cordon-only';

export const STAGES: Record<DrainKind, Stages> = {
  /** The safe order, up to the moment when the node may be taken away. */
  orderly: {
    beforeCordon: [],
    beforeEmptying: [],
    empty: { name: 'evict', decide: evictPods },
    afterwards: [
      { name: 'detach', decide: detachVolumes, keepsOwnTime: true },
      { name: 'balancers', decide: leaveBalancers, keepsOwnTime: true },
      { name: 'settle', decide: settleCordon, keepsOwnTime: true },
    ],
  },
  /** For an instance that EC2 has confirmed as stopped or terminated. Nothing runs there, so there is no order to keep. */
  forced: {
    beforeCordon: [],
    beforeEmptying: [],
    empty: { name: 'free', decide: freePods },
    afterwards: [{ name: 'detach', decide: detachFreedVolumes, keepsOwnTime: true }],
  },
  /** For a node that is to be fenced. Nothing is evicted, because its silent kubelet would not stop the pods. */
  'cordon-only': { beforeCordon: [], beforeEmptying: [], empty: { name: 'none', decide: () => DONE }, afterwards: [] },
};
