import * as z from 'zod';
import { jsonOrNothing } from '../input/document.js';
import { ownerObject } from '../model/owner.js';
import { type Roll, rollSchema } from '../model/roll.js';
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
  readonly texts: Readonly<Record<string, string>>;
  readonly byKey: ReadonlyMap<string, Roll>;
  /** The keys of those that are corrupt, or from a newer drainward. */
  readonly unreadable: readonly string[];
}

function rollsIn(wire: WireRolls | undefined): Rolls {
  const texts = wire?.data ?? {};
  const byKey = new Map(
    Object.entries(texts).flatMap(([key, text]) => {
      const roll = rollSchema.safeParse(jsonOrNothing(text)).data;
      return roll ? [[key, roll] as const] : [];
    }),
  );
  const unreadable = Object.keys(texts).filter((key) => !byKey.has(key));
  return { version: wire?.metadata?.resourceVersion, texts, byKey, unreadable };
}

export async function readRolls(kube: Kube): Promise<Rolls> {
  return rollsIn(await kube.find<WireRolls>(pathOf('configmaps', ROLLS)));
}

/** The nodes, instances and owners over which a roll could meet another. */
function claimsOf(roll: Roll | undefined): string[] {
  const { left = [], finished = [] } = roll ?? {};
  return [
    ...[...left, ...finished].flatMap(({ uid, instanceId }) => [uid, instanceId]),
    ...left.flatMap(({ replacement }) =>
      replacement ? [ownerObject(replacement.owner), replacement.member?.instanceId] : [],
    ),
    ...finished.map(({ by }) => by?.instanceId),
  ].filter((claim) => claim !== undefined);
}

/**
 * Stores one roll, or without one removes it. It returns undefined instead if that roll has changed since `seen` was read,
 * or another has that shares a node or an owner with it. Other changes do not count, or busy rolls would starve a slow one.
 */
export async function swapRoll(
  kube: Kube,
  seen: Rolls,
  key: string,
  roll: Roll | undefined,
): Promise<Rolls | undefined> {
  for (let latest = seen; ; ) {
    const written = await writeRoll(kube, latest, key, roll);
    if (written) return written;
    latest = await readRolls(kube);
    const changed = Object.keys({ ...seen.texts, ...latest.texts }).filter(
      (each) => seen.texts[each] !== latest.texts[each],
    );
    const own = new Set([roll, seen.byKey.get(key)].flatMap(claimsOf));
    const others = changed.flatMap((each) => [seen.byKey.get(each), latest.byKey.get(each)]).flatMap(claimsOf);
    if (changed.includes(key) || others.some((claim) => own.has(claim))) return undefined;
  }
}

async function writeRoll(kube: Kube, seen: Rolls, key: string, roll: Roll | undefined): Promise<Rolls | undefined> {
  const data = { [key]: roll ? JSON.stringify(z.encode(rollSchema, { ...roll, updatedAt: kube.now() })) : null };
  const write: Promise<WireRolls> = seen.version
    ? kube.patch(pathOf('configmaps', ROLLS), { metadata: { resourceVersion: seen.version }, data })
    : kube.create(pathOf('configmaps', { namespace: ROLLS.namespace }), {
        apiVersion: 'v1',
        kind: 'ConfigMap',
        metadata: { ...ROLLS, labels: MANAGED_BY },
        data,
      });
  const written = await write.catch(seen.version ? unless(404, 409) : unless(409));
  return written && rollsIn(written);
}
