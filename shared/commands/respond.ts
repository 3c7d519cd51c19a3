import type { Request } from '../events/request.js';
import type { Dispatch } from '../intake/intake.js';
import { type Report, reportOf } from '../model/report.js';
import { decidingAfresh, type Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import type { RollHost } from '../roll/host.js';
import { requestDrain } from './drain.js';
import { requestFence } from './fence.js';
import { requestFinish } from './finish.js';
import { requestFreeze } from './freeze.js';
import { history } from './history.js';
import { requestPause } from './pause.js';
import { plan } from './plan.js';
import { planFinish } from './plan-finish.js';
import { status } from './status.js';
import type { Accepted } from './targets.js';

/** Answers a person's request, from the command line or from an invoke. */
export async function respond(
  ports: Ports,
  observer: Observer,
  request: Request,
  dispatch: Dispatch,
  host: RollHost,
): Promise<Report> {
  const seeThrough = async ({ results, tasks, ...forecast }: Accepted): Promise<Report> =>
    reportOf({ results: [...results, ...(await dispatch(tasks))], ...forecast });
  switch (request.action) {
    case 'plan':
      return reportOf({ plans: await plan(ports, observer, request) });
    case 'status':
      return reportOf({ status: await status(ports, observer, request) });
    case 'history':
      return reportOf({ history: await history(ports, request) });
    case 'doctor':
      return reportOf({ checks: await (await import('../setup/doctor.js')).doctor(ports, observer) });
    case 'drain':
      return seeThrough(await requestDrain(ports, observer, request));
    case 'fence':
      return seeThrough(await requestFence(ports, observer, request));
    case 'finish':
      if (request.dryRun) return reportOf({ plans: await planFinish(ports, observer, request) });
      return seeThrough(await decidingAfresh(ports, observer, () => requestFinish(ports, observer, request)));
    case 'undo':
      return seeThrough(await (await import('./undo.js')).requestUndo(ports, observer, request, host));
    case 'roll':
      return (await import('./roll.js')).requestRoll(ports, observer, request, host);
    case 'freeze':
    case 'thaw':
      return reportOf({ results: [await requestFreeze(ports, observer, request)] });
    case 'pause':
    case 'resume':
      return seeThrough(await requestPause(ports, observer, request));
  }
}
