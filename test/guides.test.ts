import { describe, expect, it } from 'vitest';
import { GUIDES } from '../demo/guides/index.js';
import { ROOT } from '../scripts/bundles.js';
import { comparable } from '../scripts/examples/compare.js';
import { playGuides } from '../scripts/examples/run.js';
// The commands keep their real timings here, but the simulated kubelets are quick.
import './support/timings.js';

it('prints what the manual shows', async () => {
  const played = await playGuides(ROOT);
  expect(played).toHaveLength(GUIDES.length);
  for (const { page, written, fresh } of played) {
    const [shown, printed] = comparable(written, fresh);
    expect.soft(printed, `${page} is out of date. Run npm run examples`).toBe(shown);
  }
}, 300_000);

describe('a sample', () => {
  const [cordoned, waiting, evicted, stages] = [
    '09:00:00 a  cordoned node/a (i-0123456789abcdef0)\n',
    '09:00:00 a  waiting: pod/shop/web-7cb68dd4fd-nclgb is held until 2027-01-04T09:10:00Z\n',
    '09:00:01 a  evicted pod/shop/web-7cb68dd4fd-nclgb\n',
    '  stages: emptied +1s, detached +1m2s\n',
  ];
  const sample = cordoned + waiting + evicted + stages;
  const isUpToDate = (fresh) => new Set(comparable(sample, fresh)).size === 1;

  it.each([
    ['times', sample.replaceAll('09:', '17:').replace('+1m2s', '+3s')],
    ['ids', sample.replaceAll('7cb68dd4fd-nclgb', 'd478597d6-w76bk').replace('i-01', 'i-ff')],
    ['the order of progress lines', evicted + cordoned + waiting + stages],
    ['a wait that was too brief to be seen', cordoned + evicted + stages],
  ])('may differ in %s', (_, fresh) => expect(isUpToDate(fresh)).toBe(true));

  it.each([
    ['a word', sample.replace('evicted', 'deleted')],
    ['the wording of a wait', sample.replace('is held', 'is kept')],
    ['a missing line', cordoned + waiting + stages],
    ['a stage', sample.replace('detached', 'released')],
    ['its exit status', `${sample}[exit status 3]\n`],
  ])('may not differ in %s', (_, fresh) => expect(isUpToDate(fresh)).toBe(false));
});
