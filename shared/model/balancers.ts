import * as z from 'zod';
import { jsonOrNothing } from '../input/document.js';
import { instant } from './record.js';

const registrationSchema = z.object({ balancer: z.string(), state: z.string() });

/** A load balancer that still lists a node, or one of the node's pods, as a target. */
export type Registration = z.output<typeof registrationSchema>;

const readingSchema = z.object({
  /** No runner asks the balancers before this time, because one is asking now or has just done so. */
  nextAt: instant,
  /** For each leaving node, by `departureOf`: a balancer that still lists it, or null once none does. */
  answers: z.record(z.string(), registrationSchema.nullable()),
  /** The TargetGroupBindings whose ARN AWS has rejected, and what it said. */
  rejected: z.record(z.string(), z.string()).optional(),
});

/** What the balancers have last said of the nodes that are leaving. All runners share it, to stay within AWS's rate limit. */
export type BalancerReading = z.output<typeof readingSchema>;

/** The state of this process's own requests to the balancers. */
export interface BalancerPoll {
  readonly isAsking: boolean;
  readonly reading?: BalancerReading;
  readonly failure?: { readonly message: string; readonly isNotSetUp: boolean };
}

/** A reading that cannot be parsed is ignored, since the balancers can be asked again. */
export function readBalancerReading(text: string | undefined): BalancerReading | undefined {
  return text === undefined ? undefined : readingSchema.safeParse(jsonOrNothing(text)).data;
}

export function writeBalancerReading(reading: BalancerReading): string {
  return JSON.stringify(z.encode(readingSchema, reading));
}
