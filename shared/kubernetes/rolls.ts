import * as z from 'zod';
import { jsonOrNothing } from '../input/document.js';
import type { Roll } from '../model/roll.js';
import { rollSchema } from '../model/roll.js';
import { MANAGED_BY, ROLLS } from '../names.js';
import { unless } from './answer.js';
import type { Kube } from './client.js';
import { pathOf } from './paths.js';
import type { WireObject } from './wire.js';

interface WireRolls extends WireObject {
  readonly data?: Record<string, string>;
}

/** The unfinished rolls, by their keys. */
export interface Rolls {
  readonly version?: string;
  readonly byKey: ReadonlyMap<string, Roll | 'unreadable'>;
}

function rollsIn(wire: WireRolls | undefined): Rolls {
  const entries = Object.entries(wire?.data ?? {}).map(
    ([key, text]) => [key, rollSchema.safeParse(jsonOrNothing(text)).data ?? 'unreadable'] as const,
  );
  return { version: wire?.metadata?.resourceVersion, byKey: new Map(entries) };
}

export async function readRolls(kube: Kube): Promise<Rolls> {
  return rollsIn(await kube.find<WireRolls>(pathOf('configmaps', ROLLS)));
}

/** Compare and swap: false if anybody has written since `seen` was read. A key without a roll is removed. */
export async function swapRolls(kube: Kube, seen: Rolls, changes: Record<string, Roll | undefined>): Promise<boolean> {
  const data = Object.fromEntries(
    Object.entries(changes).map(([key, roll]) => [key, roll ? JSON.stringify(z.encode(rollSchema, roll)) : null]),
  );
  const write = seen.version
    ? kube.patch(pathOf('configmaps', ROLLS), { metadata: { resourceVersion: seen.version }, data })
    : kube.create(pathOf('configmaps', { namespace: ROLLS.namespace }), {
        apiVersion: 'v1',
        kind: 'ConfigMap',
        metadata: { ...ROLLS, labels: MANAGED_BY },
        data,
      });
  return (await write.catch(seen.version ? unless(404, 409) : unless(409))) !== undefined;
}
