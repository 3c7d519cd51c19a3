import { drainANode, lastNight, stuckMachine, tryIt, upgradeAPool } from './by-hand.js';
import { paged, protectEks, protectOpenShift } from './deployed.js';
import type { Staging } from './scene.js';

export interface Guide {
  readonly name: string;
  readonly page: string;
  readonly stage: Staging;
}

const guide = (name: string, stage: Staging, folder = 'guides'): Guide => ({
  name,
  page: `docs/${folder}/${name}.md`,
  stage,
});

export const FIRST_GUIDE = guide('try-it', tryIt);

/**
 * The guides of one list run in turn on one sandbox. No two of them may use the same node name, because the controller
 * manager remembers nodes across a reset.
 */
export const SERIES: readonly (readonly Guide[])[] = [
  [
    FIRST_GUIDE,
    guide('drain-a-node', drainANode),
    guide('upgrade-a-pool', upgradeAPool),
    guide('last-night', lastNight),
    guide('protect-eks', protectEks),
  ],
  [
    guide('stuck-machine', stuckMachine, 'runbooks'),
    guide('protect-openshift', protectOpenShift),
    guide('paged', paged),
  ],
];

export const GUIDES = SERIES.flat();
