import { leaveBalancers } from './balancers.js';
import { cordonNode } from './cordon.js';
import { evictPods } from './evict-stage.js';
import { freePods } from './free.js';
import { settleCordon } from './settle.js';
import type { Stage } from './stage.js';
import { detachFreedVolumes, detachVolumes } from './volumes.js';

/** The safe order, from the cordon to the moment when the node may be taken away. */
export const ORDERLY_STAGES: readonly Stage[] = [
  ['cordon', cordonNode],
  ['evict', evictPods],
  ['detach', detachVolumes],
  ['balancers', leaveBalancers],
  ['settle', settleCordon],
];

/**
 * The stages for a node that is to be fenced. Nothing is evicted, because its silent kubelet would not stop the pods.
 */
export const CORDON_ONLY: readonly Stage[] = [['cordon', cordonNode]];

/** For an instance that EC2 has confirmed as stopped or terminated. Nothing runs there, so there is no order to keep. */
export const FORCED_STAGES: readonly Stage[] = [
  ['cordon', cordonNode],
  ['free', freePods],
  ['detach', detachFreedVolumes],
];
