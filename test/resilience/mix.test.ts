import { expect, it } from 'vitest';
import { CHECKER_SETTINGS, runBatch } from '../soak/batch.js';
import { FLOW_CONFIG, FLOW_SANDBOX } from '../support/flows.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ ...FLOW_SANDBOX, installed: FLOW_CONFIG });

// Many more runners at once would starve each other beside the other test files.
it.each([1, 12, 23])(
  'survives a seeded mix of every fault, from seed %i',
  async (first) => {
    world.configure(FLOW_CONFIG);
    world.expecting(CHECKER_SETTINGS);
    const seeds = Array.from({ length: 11 }, (_, index) => first + index);
    const { injected, failures } = await runBatch(world.sandbox, world.identity.token, seeds);
    expect(failures).toEqual([]);
    expect(Object.keys(injected)).toEqual(expect.arrayContaining(['429', '500', 'reset', 'hang']));
  },
  240_000,
);
