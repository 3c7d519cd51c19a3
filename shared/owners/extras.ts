import { carriesRolls } from '../config/schema.js';
import { unless } from '../kubernetes/answer.js';
import { readRolls } from '../kubernetes/rolls.js';
import type { Explained } from '../model/blocker.js';
import { ownerObject } from '../model/owner.js';
import { extraOf, type Roll, type RollTurn } from '../model/roll.js';
import type { Ports } from '../observe/ports.js';
import { explainAll } from '../text/blockers.js';

export function explainExtras(turns: readonly RollTurn[], { config }: Ports): Explained[] {
  return turns.flatMap(({ name, replacement }) => {
    const object = replacement && extraOf(replacement);
    if (!object) return [];
    const { owner, since } = replacement;
    return explainAll(
      [{ kind: 'extra-instance', object, owner: ownerObject(owner), node: name, since }],
      { config },
      name,
    );
  });
}

/** Names each instance that a roll has launched and not made up for, unless the functions are still at work on it. */
export async function findExtras(ports: Ports, { evenIfCarried = false } = {}): Promise<Explained[]> {
  const rolls = [...((await readRolls(ports.kube).catch(unless(403)))?.byKey.values() ?? [])];
  const isCarried = ({ terms, left }: Roll): boolean =>
    terms?.isRemote === true && carriesRolls(ports.config) && !left.some(({ stop }) => stop);
  const unattended = rolls.filter((roll) => evenIfCarried || !isCarried(roll));
  return explainExtras(
    unattended.flatMap(({ left }) => left),
    ports,
  );
}
