import { hasCondition } from '../../sandbox/api/objects.js';
import { waitFor } from '../../sandbox/wait.js';

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;

/** A daily window that opens this long from now, rounded down to the minute, with when it is open for the checker. */
export function windowIn(opensIn, lasts) {
  const from = Math.floor((Date.now() + opensIn) / MINUTE) * MINUTE;
  const until = Date.now() + opensIn + lasts;
  const date = new Date(from);
  const start = `${date.getUTCMinutes()} ${date.getUTCHours()} * * *`;
  const days = Array.from({ length: 30 }, (_, day) => [from + day * 24 * HOUR, until + day * 24 * HOUR]);
  return { windows: [{ start, duration: `${until - from}ms`, timeZone: 'UTC' }], from, until, days };
}

export function calendarTools(world) {
  return {
    /** The checker takes the calendar to have been closed before this, unless an earlier window says otherwise. */
    useWindow(opensIn, lasts) {
      const window = windowIn(opensIn, lasts);
      world.configure({ windows: window.windows });
      const since = Date.now();
      const own = window.days.map(([from, until]) => [Math.max(from, since), until]);
      world.expecting({ openBetween: [...(world.expecting({}).openBetween ?? []), ...own] });
      return window;
    },
    conditionsOf: async (node) =>
      (await world.read(node)).status.conditions.map(({ type }) => type).filter((type) => type.startsWith('Drain')),
    awaitCondition: ({ name }, type, status = 'True') =>
      waitFor(() => hasCondition(world.sandbox.view.nodes.get(name), type, status)),
  };
}

export const iso = (time) => new Date(time).toISOString().replace(/\.\d+Z$/, 'Z');

let events = 0;

/** Gives the instance a scheduled event in EC2's list, and no notice. */
export function schedule({ aws }, { instanceId }, startsIn, { movableFor = undefined, ...more } = {}) {
  const start = new Date(Math.floor((Date.now() + startsIn) / 1000) * 1000);
  const latestStart = movableFor && new Date(Date.now() + movableFor);
  const id = `instance-event-${String(++events).padStart(17, '0')}`;
  const event = { id, code: 'system-reboot', start, latestStart, ...more };
  const instance = aws.instance(instanceId);
  instance.events = [...(instance.events ?? []), event];
  return event;
}

export const GPU_FAULT = { type: 'AcceleratedHardwareReady', reason: 'NvidiaXID79Error', agoMs: HOUR };
export const DEADLOCK = { type: 'KernelDeadlock', reason: 'DockerHung', agoMs: HOUR };
export const gpuRule = (then, more = {}) => ({ condition: GPU_FAULT.type, status: 'False', for: '10m', then, ...more });
export const deadlockRule = (then, more = {}) => ({
  condition: DEADLOCK.type,
  status: 'True',
  for: '10m',
  then,
  ...more,
});
