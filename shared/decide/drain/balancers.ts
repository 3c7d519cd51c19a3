import type { StageInput, StageResult } from './stage.js';
import { DONE, waitsUntil } from './stage.js';

/** Gives the load balancers `loadBalancerDelay` to stop sending traffic to the node. */
export function leaveBalancers({ snapshot: { now, config }, node, cordon, options }: StageInput): StageResult {
  const since = cordon.excludedAt ?? cordon.at;
  const until = Math.min(since + config.loadBalancerDelay, options.deadline ?? Number.POSITIVE_INFINITY);
  if (now >= until || config.loadBalancerDelay === 0) return DONE;
  return waitsUntil({ kind: 'load-balancer', object: `node/${node.name}`, since, until });
}
