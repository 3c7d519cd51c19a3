import { z } from 'zod';
import { jsonOrNothing } from '../input/document.js';
import { instant } from './record.js';

const registrationSchema = z.object({ balancer: z.string(), state: z.string() });

/** A load balancer's word that a node, or a pod that it had, is still one of its targets. */
export type Registration = z.output<typeof registrationSchema>;

const readingSchema = z.object({
  /** Until then nobody asks the balancers, because a runner is asking them or has only just done so. */
  nextAt: instant,
  /** By `departureOf` a node: a balancer that still has it, or null once none has. */
  answers: z.record(z.string(), registrationSchema.nullable()),
});

/** What the balancers have last said of the nodes that are leaving. All runners share it, to stay within AWS's rate limit. */
export type BalancerReading = z.output<typeof readingSchema>;

/** This process's own part in that. */
export interface BalancerPoll {
  readonly isAsking: boolean;
  readonly reading?: BalancerReading;
  readonly failure?: { readonly message: string; readonly isNotSetUp: boolean };
}

/** One that cannot be read is as good as none, since the balancers can be asked again. */
export function readBalancerReading(text: string | undefined): BalancerReading | undefined {
  return text === undefined ? undefined : readingSchema.safeParse(jsonOrNothing(text)).data;
}

export function writeBalancerReading(reading: BalancerReading): string {
  return JSON.stringify(z.encode(readingSchema, reading));
}
