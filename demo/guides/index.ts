import { pools, stuckMachine, tryIt } from './by-hand.js';
import { deploying, paged } from './deployed.js';
import type { Staging } from './scene.js';

export interface Guide {
  readonly name: string;
  readonly page: string;
  readonly stage: Staging;
}

export const FIRST_GUIDE: Guide = { name: 'readme', page: 'README.md', stage: tryIt };

/**
 * The guides of one list run in turn on one sandbox. No two of them may use the same node name, because the controller
 * manager remembers nodes across a reset.
 */
export const SERIES: readonly (readonly Guide[])[] = [
  [FIRST_GUIDE, { name: 'paged', page: 'docs/guides/paged.md', stage: paged }],
  [
    { name: 'pools', page: 'docs/pools.md', stage: pools },
    { name: 'deploying', page: 'docs/deploying.md', stage: deploying },
  ],
  [{ name: 'machines', page: 'docs/machines.md', stage: stuckMachine }],
];

export const GUIDES = SERIES.flat();
