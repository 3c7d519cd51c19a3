import type { Interceptor } from './gateway.js';

/** The burst and the refill a second, as outside the three largest regions. Each action has a bucket of its own. */
const BUCKETS: Record<string, readonly [burst: number, refill: number]> = {
  DescribeInstances: [100, 20],
  DescribeInstanceTypes: [100, 20],
  TerminateInstances: [100, 5],
  StopInstances: [50, 5],
  DescribeExecution: [250, 10],
  ListExecutions: [100, 2],
  StartExecution: [800, 150],
};

/** Throttles the calls for which AWS publishes a limit. */
export function rateLimits(): Interceptor {
  const buckets = new Map<string, { tokens: number; at: number }>();
  return ({ action, time }) => {
    const [burst, refill] = BUCKETS[action] ?? [];
    if (!burst || !refill) return undefined;
    const { tokens: before, at } = buckets.get(action) ?? { tokens: burst, at: time };
    const tokens = Math.min(burst, before + ((time - at) * refill) / 1000);
    buckets.set(action, { tokens: tokens < 1 ? tokens : tokens - 1, at: time });
    return tokens < 1 ? 'throttle' : undefined;
  };
}
