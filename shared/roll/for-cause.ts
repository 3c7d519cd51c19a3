import { digest } from '../deployed-names.js';
import { messageOf } from '../errors.js';
import { readRolls, swapRoll } from '../kubernetes/rolls.js';
import type { Node } from '../model/cluster.js';
import type { Cause } from '../model/record.js';
import { plainResult, type Result } from '../model/result.js';
import type { Roll } from '../model/roll.js';
import { observing } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import type { Limits } from '../reconcile/waiter.js';
import { noteStart, targetOfRoll } from './history.js';
import { hostHere } from './host.js';
import { newRoll, sharesNodes } from './pure/opening.js';
import { idOfRoll } from './pure/progress.js';
import { isUnderWay } from './pure/scene.js';
import { RollRunner } from './runner.js';

/** Stores the roll that replaces one node for its cause. Gives it if it has work to do, and the node is in no other roll. */
export async function openForCause(
  ports: Ports,
  node: Node,
  { kind, occurrence }: Cause,
  isRemote: boolean,
): Promise<{ key: string; roll: Roll; isNew?: boolean } | undefined> {
  const key = digest(`${node.instanceId} ${kind} ${occurrence}`);
  const terms = {
    targets: [node.name],
    treatment: 'replace',
    maxUnavailable: '1',
    cause: { kind, occurrence },
    asker: { by: 'replaceOn', reason: kind },
    isRemote,
  } satisfies Roll['terms'];
  for (;;) {
    const rolls = await readRolls(ports.kube);
    const stored = rolls.byKey.get(key);
    if (stored) return stored.left.some((turn) => isUnderWay(turn) || !turn.stop) ? { key, roll: stored } : undefined;
    if ([...rolls.byKey.values()].some((other) => sharesNodes(other, [node]))) return undefined;
    const roll = newRoll(terms, [node], [node], ports.kube.now());
    if (!(await swapRoll(ports.kube, rolls, key, roll))) continue;
    await noteStart(ports, key, roll);
    return { key, roll, isNew: true };
  }
}

/** What `replace` does in the CLI. It gives the result of the roll that it has begun to run, if there is one. */
export async function replaceHere(ports: Ports, node: Node, cause: Cause, limits: Limits): Promise<Promise<Result>[]> {
  const opened = await openForCause(ports, node, cause, false);
  if (!opened) return [];
  const id = idOfRoll(opened.key, opened.roll);
  const running = observing(ports, (observer) =>
    new RollRunner(ports, observer, opened.key, hostHere(ports, limits), id).run(),
  );
  return [
    running.then(
      ({ result }) => result,
      (error: unknown) => plainResult(targetOfRoll(id), 'failed', messageOf(error)),
    ),
  ];
}
