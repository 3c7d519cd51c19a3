import { isTransient, messageOf, retryAfterOf } from '../errors.js';
import { readRolls } from '../kubernetes/rolls.js';
import type { Explained } from '../model/blocker.js';
import { plainResult, type Result } from '../model/result.js';
import type { Roll } from '../model/roll.js';
import type { Observer } from '../observe/observer.js';
import { type Ports, say } from '../observe/ports.js';
import { Wakeup } from '../reconcile/wakeup.js';
import { explainAll, sentence } from '../text/blockers.js';
import { headline } from '../text/results.js';
import { SECOND } from '../time.js';
import { backoff, sleep } from '../wait.js';
import { Hands } from './hands.js';
import { readEnd, targetOfRoll } from './history.js';
import type { RollHost } from './host.js';
import { Lookout } from './lookout.js';
import { decideRoll, type RollDecision } from './pure/index.js';
import { isForFunctions, restsUntil } from './pure/opening.js';
import { idOfRoll, statusOfRoll, tally } from './pure/progress.js';
import type { RollAction, Scene } from './pure/scene.js';

const LONGEST_PAUSE = 10 * SECOND;
/** In a busy namespace, one decision covers all the changes of this long. */
const SHORTEST_REST = 20;

export interface RollVerdict {
  /** About the roll as a whole. Its outcome is `blocked` if it is to go on. */
  readonly result: Result;
  /** About each node that this runner has seen through, or stopped at. */
  readonly nodes: readonly Result[];
  /** How many nodes are done, if the result's message says more than that. */
  readonly progress?: string;
  readonly hasMoved: boolean;
  readonly wakeIn?: number;
  /** It only waits for the calendar. */
  readonly isResting?: boolean;
}

/** These need no fresh look first, because they change nothing that a stale decision could spoil. */
function isHarmless({ kind }: RollAction): boolean {
  return kind === 'ask' || kind === 'drain';
}

/** Observes, decides and acts for one roll. Like a node's runner, it can be killed at any time, or run twice. */
export class RollRunner {
  private readonly lookout: Lookout;
  private readonly hands: Hands;
  private readonly wakeup = new Wakeup();
  private readonly waitingSince = new Map<string, number>();
  private readonly told = new Set<string>();
  /** The roll as it was when this runner began, and when it last saw it. */
  private first: Roll | undefined;
  private last: Roll | undefined;
  private lookedAt = 0;
  private movedAt = Date.now();

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    key: string,
    private readonly host: RollHost,
    private readonly id: string,
  ) {
    this.lookout = new Lookout(ports, observer, key);
    this.hands = new Hands(ports, observer, this.lookout, host, this.wakeup.ring);
  }

  /** Works until the roll is over, or reaches a limit. It outlasts any failure that may pass. */
  async run(): Promise<RollVerdict> {
    const { ports, observer, host, hands, wakeup } = this;
    const { until, idleAfter = Number.POSITIVE_INFINITY } = host.limits;
    const startedAt = this.movedAt;
    observer.listeners.add(wakeup.ring);
    try {
      for (let failures = 0; ; ) {
        try {
          const [scene, decision] = await this.advance();
          failures = 0;
          const isTimeUp = Date.now() >= Math.min(until, this.movedAt + idleAfter);
          const isResting = scene.roll !== undefined && restsUntil(scene.roll, scene.cluster) !== undefined;
          if ((decision.isOver || isTimeUp || (isResting && host.isRemote)) && !hands.isBusy)
            return { ...(await this.verdict(scene, decision)), hasMoved: this.movedAt > startedAt, isResting };
          this.tellWaits(scene, decision);
          const timers = [ports.config.timings.rollLooksEvery, decision.wakeAt - scene.cluster.now, until - Date.now()];
          await sleep(SHORTEST_REST);
          await wakeup.sleep(Math.min(...timers.filter((time) => time > 0)), ports.kube.signal);
        } catch (error) {
          const pause = Math.max(retryAfterOf(error), backoff(failures++, 200, LONGEST_PAUSE));
          const givesUp = Date.now() + pause > until && !hands.isBusy;
          if (!isTransient(error) || givesUp || ports.kube.signal.aborted) throw error;
          say(ports, { kind: 'warning', subject: 'roll', text: `trying again: ${messageOf(error)}` });
          this.lookedAt = 0;
          await sleep(pause, ports.kube.signal);
        }
      }
    } finally {
      observer.listeners.delete(wakeup.ring);
      // A command is never cut short.
      await hands.settle();
    }
  }

  /** Decides and acts, until the roll has to wait. */
  private async advance(): Promise<[Scene, RollDecision]> {
    const { ports, lookout, hands } = this;
    lookout.questions.expire();
    for (let needsLook = false; ; ) {
      hands.throwFailure();
      const isFresh: boolean = needsLook || Date.now() >= this.lookedAt + ports.config.timings.rollLooksEvery;
      if (isFresh) await lookout.look({ follows: true });
      if (isFresh) this.lookedAt = Date.now();
      this.wakeup.clear();
      const scene = await this.scene();
      const decision = decideRoll(scene);
      const write = decision.actions.find((action) => !isHarmless(action));
      needsLook = write !== undefined || decision.isOver;
      if (needsLook && !isFresh) continue;
      for (const action of decision.actions.filter(isHarmless)) await hands.perform(action, []);
      if (scene.roll)
        this.host.show?.(
          statusOfRoll(
            lookout.key,
            scene.roll,
            { steps: decision.steps, blockers: this.lasting(scene, decision) },
            scene.cluster,
          ),
        );
      if (!write) return [scene, decision];
      // A write to a Node applies only to that Node as it was read. If the roll is still the same after that reading, no
      // other copy can have moved on with the node.
      if (
        write.kind !== 'store' &&
        (await readRolls(ports.kube)).texts[lookout.key] !== lookout.rolls.texts[lookout.key]
      )
        continue;
      await hands.perform(write, decision.actions);
      this.movedAt = Date.now();
      lookout.questions.expire();
    }
  }

  private async scene(): Promise<Scene> {
    const { lookout, hands, host } = this;
    const { drains, treatments, replies, released, unmarkable } = hands;
    const { roll, key } = lookout;
    for (const [uid, treated] of treatments) {
      const isClaimed = roll?.left.some((turn) => turn.uid === uid && turn.claim?.by === lookout.runner);
      if (!isClaimed && treated !== 'running') treatments.delete(uid);
    }
    // What runs in the background is noted first, so that no result is judged by what was read before it came.
    const doings = {
      drains: new Map(drains),
      treatments: new Map(treatments),
      replies,
      released,
      unmarkable,
      onlyBacksOut: host.onlyBacksOut,
      mayBegin: Date.now() < host.limits.until || host.isRemote === true,
    };
    const scene = await lookout.scene(doings, { follows: true });
    const isOwn = roll && idOfRoll(key, roll) === this.id && (!host.isRemote || isForFunctions(roll));
    if (roll && !isOwn) return { ...scene, roll: undefined, key: '' };
    this.first ??= roll;
    this.last = roll ?? this.last;
    return scene;
  }

  /** A wait is worth a word once it has lasted, so that a replacement that is merely starting prints nothing. */
  private lasting({ cluster }: Scene, { blockers }: RollDecision): Explained[] {
    const present = [...blockers].flatMap(([name, own]) =>
      own.map((blocker) => ({ name, blocker, id: `${name} ${blocker.kind} ${blocker.object}` })),
    );
    // A wait does not begin again each time that its question is asked again.
    if (!this.lookout.questions.isAsking)
      for (const id of this.waitingSince.keys())
        if (!present.some((each) => each.id === id)) this.waitingSince.delete(id);
    return present.flatMap(({ name, blocker, id }) => {
      const since = this.waitingSince.get(id) ?? Date.now();
      this.waitingSince.set(id, since);
      const isLong =
        blocker.kind === 'roll-delay' ||
        'isOfRoll' in blocker ||
        (blocker.kind === 'node-not-back' && 'message' in blocker);
      return isLong || Date.now() - since >= cluster.config.timings.rollTellsAfter
        ? explainAll([blocker], cluster, name)
        : [];
    });
  }

  private tellWaits(scene: Scene, decision: RollDecision): void {
    for (const text of this.lasting(scene, decision).map((blocker) => `waiting: ${sentence(blocker)}`)) {
      const line = `${scene.roll?.done} ${text}`;
      if (this.told.size < this.told.add(line).size) say(this.ports, { kind: 'roll', subject: 'roll', text });
    }
  }

  private async verdict({ roll, cluster }: Scene, decision: RollDecision): Promise<Omit<RollVerdict, 'hasMoved'>> {
    const { first, last, id } = this;
    const drainOf = (uid: string): Partial<Result> => {
      const result = this.hands.drains.get(uid);
      return typeof result === 'object' ? result : {};
    };
    const known = new Set(first?.finished?.map(({ uid }) => uid));
    const finished = (last?.finished ?? []).filter(({ uid }) => !known.has(uid));
    const done = finished.map(({ name, uid, instanceId, outcome, by }): Result => {
      const isOthers = outcome === 'drained' && last?.terms?.treatment !== 'drain';
      const { account, notes = [] } = drainOf(uid);
      return {
        ...plainResult(
          name,
          outcome,
          isOthers ? "the cordon is not this roll's to lift" : by && `${by.name} has its place`,
        ),
        instanceId,
        account,
        notes,
      };
    });
    const open = (roll?.left ?? []).flatMap(({ name, uid, instanceId, stop }): Result[] => {
      if (stop) return [{ ...plainResult(name, stop.outcome, stop.message), instanceId }];
      if (!decision.steps.has(uid)) return [];
      const blockers = [
        ...explainAll(decision.blockers.get(name) ?? [], cluster, name),
        ...(drainOf(uid).blockers ?? []),
      ];
      const message =
        decision.steps.get(uid) === 'waiting' && blockers.length === 0
          ? 'its turn had not come by the timeout'
          : undefined;
      return [{ ...plainResult(name, 'blocked', message), instanceId, blockers }];
    });
    const nodes = [...done, ...open];
    const target = targetOfRoll(id);
    const stored = this.lookout.roll;
    if (!roll && stored && idOfRoll(this.lookout.key, stored) === id)
      return { nodes, result: plainResult(target, 'nothing', 'a person has taken it over from the functions') };
    if (!roll) {
      const isDone = last && !last.isCancelled && last.left.length === 0;
      return {
        nodes,
        result: isDone
          ? plainResult(target, 'rolled', tally(last))
          : last?.isCancelled
            ? plainResult(target, 'undone')
            : await readEnd(this.ports, id),
      };
    }
    const stopped = decision.isOver ? open[0] : undefined;
    const result = stopped
      ? plainResult(
          target,
          stopped.outcome === 'refused' ? 'refused' : 'failed',
          `${headline(stopped)}. ${tally(roll)}`,
        )
      : { ...plainResult(target, 'blocked', tally(roll)), blockers: open.flatMap(({ blockers }) => blockers) };
    return {
      nodes,
      result,
      progress: tally(roll),
      wakeIn: Number.isFinite(decision.wakeAt) ? decision.wakeAt - cluster.now : undefined,
    };
  }
}
