import picocolors from 'picocolors';
import { afterEach, expect, it, vi } from 'vitest';
import { LiveDisplay } from '../cli/output/live.js';
import { renderTimeline } from '../cli/output/timeline.js';

const plain = picocolors.createColors(false);
const at = (seconds, kind, fields = {}) => ({ at: seconds * 1000, kind, subject: 'a', text: kind, ...fields });
const pod = (workload, name) => ({ workload, object: `pod/${name}` });

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

it('draws a bar for each workload, the detach and the release', () => {
  const history = [
    at(0, 'cordoned'),
    at(0, 'evicted', pod('shop/db', 'db-0')),
    at(0, 'evicted', pod('shop/web', 'web-1')),
    at(1, 'gone', pod('shop/web', 'web-1')),
    at(2, 'evicted', pod('shop/web', 'web-2')),
    at(3, 'gone', pod('shop/web', 'web-2')),
    at(5, 'gone', { ...pod('shop/db', 'db-0'), hadVolumes: true }),
    at(5, 'evicted', pod('shop/stuck', 'stuck')),
    at(8, 'detached'),
    at(10, 'released'),
  ];
  expect(renderTimeline(history, 54, plain).filter(Boolean)).toEqual([
    '  shop/db                      ██████···· 5.0s',
    '  shop/web ×2                  ████······ 3.0s',
    '  shop/stuck                   ·····█████ 5.0s+',
    '  detach                       ·····████· 3.0s',
    '  release                      ·········◆ at 10.0s',
  ]);
});

it('shows the tiers and blockers live, with no control character from the cluster', () => {
  vi.useFakeTimers();
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  const display = new LiveDisplay(plain);
  const blockers = [{ kind: 'budget', object: 'pod/shop/web-2', reason: 'is held\u0007', remedy: 'Add a replica.' }];
  display.show({ subject: 'a', staying: 1, blockers, tiers: [{ name: 'applications', pods: ['gone', 'blocked'] }] });
  vi.advanceTimersByTime(100);
  display.close();

  const screen = write.mock.calls.map(([text]) => text).join('');
  expect(screen).toContain(`applications   ${'█'.repeat(12)}${'▒'.repeat(12)} 1 gone, 1 blocked`);
  expect(screen).toContain('! pod/shop/web-2 is held\\u0007\n    Add a replica.\n    See docs/blockers.md#budget');
});

it('shows how far a roll has come over the whole pool', () => {
  vi.useFakeTimers();
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  const display = new LiveDisplay(plain);
  const left = [
    { name: 'b', zone: 'east', step: 'returning', since: new Date(Date.now() - 4900).toISOString() },
    { name: 'c', step: 'waiting' },
    { name: 'd', step: 'waiting' },
  ];
  display.showRoll({ done: 1, left, secondsLeft: 90 });
  vi.advanceTimersByTime(100);
  display.close();

  expect(write.mock.calls.map(([text]) => text).join('')).toContain(
    `Roll ${'█'.repeat(6)}${'▓'.repeat(6)}${'░'.repeat(12)} 1 of 4 nodes done, about 1m30s left\n  b  east  waiting for the node to come back  5s\n  c        waiting for its turn`,
  );
});
