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

/** Each list can run in turn on one sandbox: no node's name comes twice in it, as the controller manager needs. */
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
