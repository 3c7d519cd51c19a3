import { randomUUID } from 'node:crypto';
import { groupByWorkload } from '../decide/facts/replicas.js';
import { unless } from '../kubernetes/answer.js';
import { type Rolls, readRolls } from '../kubernetes/rolls.js';
import type { Roll } from '../model/roll.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { SECOND } from '../time.js';
import { allInOrder } from '../wait.js';
import { nodeOfMember } from './pure/replace/index.js';
import { isUnderWay, nodeOfTurn, type Scene } from './pure/scene.js';
import { Questions } from './questions.js';

/** A longer gap between two looks, as when a laptop sleeps, does not count as watching a claim. */
const LONGEST_GAP = 5 * SECOND;

/** The parts of a scene that are the runner's own doing. */
export type Doings = Pick<
  Scene,
  'mayBegin' | 'onlyBacksOut' | 'drains' | 'treatments' | 'replies' | 'released' | 'unmarkable'
>;

/** Reads what a roll's decision needs from the cluster. It changes nothing. */
export class Lookout {
  readonly runner = randomUUID();
  readonly questions: Questions;
  rolls: Rolls = { texts: {}, byKey: new Map(), unreadable: [] };
  private claims = new Map<string, { readonly claim: string; readonly watched: number }>();
  private lookedAt = 0;

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    readonly key: string,
  ) {
    this.questions = new Questions(ports, observer);
  }

  get roll(): Roll | undefined {
    return this.rolls.byKey.get(this.key);
  }

  /** Reads the roll, and then the pause and the Nodes that have their turn. The other Nodes come from a watch. */
  async look({ follows }: { follows: boolean }): Promise<void> {
    const { observer } = this;
    try {
      [this.rolls] = await allInOrder([readRolls(this.ports.kube), observer.load({ withMachines: false })]);
      const turns = this.roll?.left.filter(isUnderWay) ?? [];
      const nodes = turns.flatMap((turn) =>
        [
          nodeOfTurn(turn, observer.nodes.items),
          nodeOfMember(turn.replacement?.retiring, observer.nodes.items),
        ].flatMap((node) => node ?? []),
      );
      await allInOrder([
        observer.state.refresh(),
        observer.machines.load().catch(unless(403)),
        ...[...new Set(nodes)].map((node) => observer.reread(node)),
      ]);
      if (follows) observer.nodes.follow();
    } catch (error) {
      // Nobody can renew a claim while the API server is away.
      this.claims.clear();
      throw error;
    }
    this.watchClaims();
  }

  /** Lists the pods that the turns wait for, unless a watch keeps them current. */
  async scene(doings: Doings, { follows }: { follows: boolean }): Promise<Scene> {
    const { observer, roll, key, runner } = this;
    const turns = roll?.left.filter(isUnderWay) ?? [];
    const watched = turns.flatMap((turn) => {
      const { phase, replacement } = turn;
      if (phase === 'launching') return nodeOfMember(replacement?.member, observer.nodes.items)?.name ?? [];
      return ((phase === 'returning' || phase === 'retiring') && nodeOfTurn(turn, observer.nodes.items)?.name) || [];
    });
    const namespaces = turns.flatMap(({ moved = [] }) => moved.map(({ workload }) => workload.split('/')[1] ?? ''));
    const lists = watched.map((name) => observer.pods(name));
    const [pods] = await allInOrder([
      observer.workloads.podsIn(namespaces, { follows }),
      ...lists.map((list) => (list.isFollowed ? list.load() : list.refresh())),
    ]);
    for (const list of follows ? lists : []) list.follow();
    const { claimLasts } = this.ports.config.timings;
    return {
      ...doings,
      cluster: observer.snapshot(),
      machines: observer.machines.items,
      key,
      roll,
      otherRolls: [...this.rolls.byKey.values()].filter((other) => other !== roll),
      runner,
      podsOn: new Map(watched.map((name) => [name, observer.podsOn(name)])),
      replicas: groupByWorkload(pods),
      answers: this.questions.answers,
      staleClaims: new Set([...this.claims].filter(([, { watched }]) => watched >= claimLasts).map(([uid]) => uid)),
    };
  }

  private watchClaims(): void {
    const gap = Math.min(LONGEST_GAP, Date.now() - this.lookedAt);
    this.lookedAt = Date.now();
    const claimed = this.roll?.left.filter(({ claim }) => claim) ?? [];
    this.claims = new Map(
      claimed.map(({ uid, claim: stored }) => {
        const [claim, known] = [JSON.stringify(stored), this.claims.get(uid)];
        return [uid, { claim, watched: known?.claim === claim ? known.watched + gap : 0 }];
      }),
    );
  }
}
