import type { Tags } from './model.js';
import { arn } from './model.js';

export interface Target {
  /** An instance id or an address. */
  readonly id: string;
  readonly port: number;
  /** When it was deregistered. It drains from then on. */
  leftAt?: number;
  /** When it was registered again. Its health checks take `checkMs` from then. */
  backAt?: number;
}

/** A target group, or a classic load balancer. */
export interface Balancer {
  readonly name: string;
  readonly isClassic: boolean;
  readonly tags: Tags;
  readonly drainMs: number;
  readonly checkMs?: number;
  readonly targets: Target[];
}

export function targetGroupArn(name: string): string {
  return arn('elasticloadbalancing', `targetgroup/${name}/0123456789abcdef`);
}

export function stateAt(
  { drainMs, checkMs = 0 }: Balancer,
  { leftAt, backAt }: Target,
  time: number,
): 'initial' | 'healthy' | 'draining' | 'gone' {
  if (backAt !== undefined && time >= backAt) return time < backAt + checkMs ? 'initial' : 'healthy';
  if (leftAt === undefined || time < leftAt) return 'healthy';
  return time < leftAt + drainMs ? 'draining' : 'gone';
}
