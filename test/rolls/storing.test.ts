import { expect, it } from 'vitest';
import { connectionFor } from '../../shared/aws/cluster-access.js';
import { Kube } from '../../shared/kubernetes/client.js';
import { readRolls, swapRoll } from '../../shared/kubernetes/rolls.js';
import { Transport } from '../../shared/kubernetes/transport.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ installed: false });
const { server, ca, tokens } = world.sandbox.plane;

function rollOf(name, group) {
  const replacement = { owner: { kind: 'group', name: group }, since: 0, token: name, known: [] };
  return { version: 2, startedAt: 0, updatedAt: 0, done: 0, left: [{ name, uid: name, replacement }] };
}

it('stores a roll past the changes of others, unless they are its own or share a node or an owner with it', async () => {
  const transport = new Transport(async () => connectionFor({ server, ca, token: tokens.admin }, 60_000));
  world.onCleanup(() => transport.close());
  const kube = new Kube(transport, new AbortController().signal);
  const seen = await readRolls(kube);
  const isStored = async (key, roll) => (await swapRoll(kube, seen, key, roll)) !== undefined;
  expect([
    await isStored('first', rollOf('a', 'web')),
    await isStored('apart', rollOf('b', 'batch')),
    await isStored('first', rollOf('c', 'other')),
    await isStored('node', rollOf('a', 'other')),
    await isStored('owner', rollOf('d', 'web')),
  ]).toEqual([true, true, false, false, false]);
  expect([...(await readRolls(kube)).byKey.keys()].sort()).toEqual(['apart', 'first']);
});
