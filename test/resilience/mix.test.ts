import { expect, it } from 'vitest';
import { CHECKER_SETTINGS, runBatch } from '../soak/batch.js';
import { FLOW_CONFIG, FLOW_SANDBOX } from '../support/flows.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ ...FLOW_SANDBOX, installed: FLOW_CONFIG });

it('survives a seeded mix of every fault', async () => {
  world.configure(FLOW_CONFIG);
  world.expecting(CHECKER_SETTINGS);
  const seeds = Array.from({ length: 44 }, (_, index) => index + 1);
  const { injected, failures } = await runBatch(world.sandbox, world.identity.token, seeds);
  expect(failures).toEqual([]);
  expect(Object.keys(injected)).toEqual(
    expect.arrayContaining(['429', '500', '401', '403', 'reset', 'hang', 'lose-reply']),
  );
}, 240_000);
