import { keepGuards } from '../guards/index.js';
import type { Dispatch } from '../intake/intake.js';
import { Intake } from '../intake/intake.js';
import type { Report } from '../model/report.js';
import { reportOf } from '../model/report.js';
import type { Trigger } from '../model/trigger.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { say } from '../observe/ports.js';
import { reschedule } from '../sweep/maintenance.js';
import { scan } from '../sweep/scan.js';

/** Runs one sweep in this process. The guards are set before any drain begins, because the autoscaler does not wait. */
export async function sweepHere(ports: Ports, observer: Observer, until: number, dispatch: Dispatch): Promise<Report> {
  await observer.load({ withMachines: true });
  const [{ hints, heldBack, findings, ...scanned }, guards] = await Promise.all([
    scan(ports, observer),
    keepGuards(ports, observer, { until }),
  ]);
  const tell = (text: string): void => say(ports, { kind: 'guarded', subject: 'cluster', text });
  guards.changes.forEach(tell);
  const triggers = [...hints, ...heldBack].map((hint): Trigger => ({ kind: 'hint', hint }));
  const results = await new Intake(ports, observer).handle(triggers, dispatch);
  const moved = await reschedule(ports, observer, scanned.scheduled);
  moved.changes.forEach(tell);
  return reportOf({
    results,
    changes: [...guards.changes, ...moved.changes],
    findings: [...findings, ...moved.findings],
    notes: [...scanned.notes, ...guards.notes],
    problems: [...scanned.problems, ...moved.problems, ...guards.problems],
  });
}
