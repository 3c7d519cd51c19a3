import type { Request } from '../../events/request.js';
import type { Observer } from '../observer.js';
import type { Ports } from '../ports.js';
import { requestBrake } from './brake.js';
import { requestDrain } from './drain.js';
import { requestFinish } from './finish.js';
import type { Accepted } from './subjects.js';
import { requestUndo } from './undo.js';

/** Takes a request that changes something. The caller runs the jobs, in its own process or as executions. */
export function accept(ports: Ports, observer: Observer, request: Request): Promise<Accepted> {
  switch (request.action) {
    case 'drain':
      return requestDrain(observer, request);
    case 'finish':
      return requestFinish(ports, observer, request);
    case 'undo':
      return requestUndo(ports, observer, request);
    case 'pause':
    case 'resume':
      return requestBrake(ports, observer, request);
    default:
      throw new Error(`${request.action} changes nothing`);
  }
}
