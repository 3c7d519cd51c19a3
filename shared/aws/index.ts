import type { AutoScaling } from './auto-scaling.js';
import type { Balancers } from './balancers.js';
import type { AwsSettings } from './calls.js';
import type { Capacity } from './capacity.js';
import type { Ec2 } from './ec2.js';
import type { ScheduledEvents } from './scheduled-events.js';

export interface Aws {
  scheduledEvents(): Promise<ScheduledEvents>;
  ec2(): Promise<Ec2>;
  autoScaling(): Promise<AutoScaling>;
  capacity(): Promise<Capacity>;
  balancers(): Promise<Balancers>;
}

/** A client is loaded when it is first used, so work that needs no AWS pays for none. */
export function lazyAws(settings: AwsSettings = {}): Aws {
  return {
    ec2: once(async () => new (await import('./ec2.js')).Ec2(settings)),
    scheduledEvents: once(async () => new (await import('./scheduled-events.js')).ScheduledEvents(settings)),
    autoScaling: once(async () => new (await import('./auto-scaling.js')).AutoScaling(settings)),
    capacity: once(async () => new (await import('./capacity.js')).Capacity(settings)),
    balancers: once(async () => new (await import('./balancers.js')).Balancers(settings)),
  };
}

export function once<T>(make: () => T): () => T {
  let made: T | undefined;
  return () => {
    made ??= make();
    return made;
  };
}
