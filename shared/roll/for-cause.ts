import { digest } from '../deployed-names.js';
import { messageOf } from '../errors.js';
import { unless } from '../kubernetes/answer.js';
import { readRolls, swapRoll } from '../kubernetes/rolls.js';
import type { RollRequestAction } from '../model/decision.js';
import { plainResult, type Result } from '../model/result.js';
import type { Roll } from '../model/roll.js';
import { type Observer, observing } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import type { Limits } from '../reconcile/waiter.js';
import { noteStart, targetOfRoll } from './history.js';
import { hostHere } from './host.js';
import { hasWorkNow, newRoll, sharesNodes } from './pure/opening.js';
import { idOfRoll } from './pure/progress.js';
import { RollRunner } from './runner.js';

/** Stores the roll that treats one node for its cause, and gives it. It gives none if the node is in a roll already. */
export async function openForCause(
  ports: Ports,
  { node, cause: { kind, occurrence }, treatment }: RollRequestAction,
): Promise<[key: string, roll: Roll] | undefined> {
  const key = digest(`${node.instanceId} ${kind} ${occurrence}`);
  const terms = {
    targets: [node.name],
    treatment,
    waitsForReboot: treatment === 'reboot' || undefined,
    maxUnavailable: '1',
    // The cause has waited for the calendar already.
    now: true,
    cause: { kind, occurrence },
    asker: kind === 'unhealthy' ? { by: 'repair', reason: occurrence } : { by: 'replaceOn', reason: kind },
  } satisfies Roll['terms'];
  for (;;) {
    const rolls = await readRolls(ports.kube);
    if (rolls.byKey.has(key) || [...rolls.byKey.values()].some((other) => sharesNodes(other, [node]))) return undefined;
    const roll = newRoll(terms, [node], [node], ports.kube.now());
    if (!(await swapRoll(ports.kube, rolls, key, roll))) continue;
    await noteStart(ports, key, roll);
    return [key, roll];
  }
}

/** Runs the rolls that causes have asked for in this process, each once. */
export class RollsHere {
  private readonly running = new Map<string, Promise<Result>>();

  constructor(
    private readonly ports: Ports,
    private readonly limits: Limits,
  ) {}

  async open(request: RollRequestAction): Promise<void> {
    const opened = await openForCause(this.ports, request);
    if (opened) this.run(...opened);
  }

  /** Takes up those that an earlier run has left. */
  async revive(observer: Observer): Promise<void> {
    const rolls = await readRolls(this.ports.kube).catch(unless(403));
    for (const [key, roll] of rolls?.byKey ?? [])
      if (roll.terms?.cause && hasWorkNow(roll, observer.snapshot())) this.run(key, roll);
  }

  results(): Promise<Result[]> {
    return Promise.all(this.running.values());
  }

  private run(key: string, roll: Roll): void {
    const { ports, limits, running } = this;
    const id = idOfRoll(key, roll);
    if (running.has(id)) return;
    const ended = observing(ports, (observer) =>
      new RollRunner(ports, observer, key, hostHere(ports, limits), id).run(),
    );
    running.set(
      id,
      ended.then(
        ({ result }) => result,
        (error: unknown) => plainResult(targetOfRoll(id), 'failed', messageOf(error)),
      ),
    );
  }
}
