import { setFlagsFromString } from 'node:v8';
import { check } from '../../shared/commands/check.js';
import type { Report } from '../../shared/model/report.js';
import { observing } from '../../shared/observe/observer.js';
import { durationOption, type Session } from '../session.js';

export function checkCluster({ ports, args, options }: Session): Promise<Report> {
  // `check` holds every pod, and V8 would let the heap grow to four times that between collections.
  setFlagsFromString('--heap-growing-percent=50');
  const { selector, surge, together } = options;
  const waitForJobs = durationOption('--wait-for-jobs', options.waitForJobs);
  return observing(ports, (observer) =>
    check(ports, observer, { targets: args, selector, surge, waitForJobs, together }),
  );
}
