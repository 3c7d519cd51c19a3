import { requestDrain } from '../commands/drain.js';
import { isDrainedByHand } from '../decide/facts/causes.js';
import { REGISTERS_WITHIN } from '../decide/facts/nodes.js';
import { whyPaused } from '../decide/index.js';
import { runTasks } from '../dispatch/run-tasks.js';
import { messageOf } from '../errors.js';
import type { Reason } from '../model/blocker.js';
import type { Node } from '../model/cluster.js';
import { plainResult, type Result } from '../model/result.js';
import type { Moved, RollStep, RollTurn } from '../model/roll.js';
import { reviewTask } from '../model/task.js';
import { type Observer, observing } from '../observe/observer.js';
import { type Ports, say } from '../observe/ports.js';
import { endDrain } from '../reconcile/end-drain.js';
import { explainAll, sentence } from '../text/blockers.js';
import { allInOrder, decidingAgain, sleep } from '../wait.js';
import type { Journal } from './journal.js';
import { LifeWatch } from './life-watch.js';
import { MovedPods } from './moved-pods.js';
import { whyNotBack } from './pure/roll.js';
import type { RollHost, RollRequest } from './request.js';

export interface Rolling {
  readonly ports: Ports;
  readonly request: RollRequest;
  readonly host: RollHost;
  readonly journal: Journal;
  onStep(step: RollStep): void;
}

/** Ends a turn early. The journal still has the node, so the same command goes on with it. */
class Stopped extends Error {
  constructor(readonly result: Result) {
    super(result.outcome);
  }
}

type Wait = Reason & { readonly object?: string };

/** Takes one node through a roll. Each step is noted before it begins, and may be repeated after a crash. */
export class NodeTurn {
  private readonly moved: MovedPods;

  constructor(
    private readonly rolling: Rolling,
    private readonly observer: Observer,
    private turn: RollTurn,
  ) {
    this.moved = new MovedPods(rolling.ports.kube, observer);
  }

  async take(): Promise<Result> {
    const { name, instanceId } = this.turn;
    try {
      const result = await this.steps();
      await this.rolling.journal.finish(this.turn);
      return { ...result, instanceId };
    } catch (error) {
      return {
        ...(error instanceof Stopped ? error.result : plainResult(name, 'failed', messageOf(error))),
        instanceId,
      };
    }
  }

  private async steps(): Promise<Result> {
    const { exec, waitsForReboot } = this.rolling.request;
    await this.observer.load({ withMachines: false });
    if (this.turn.phase === 'running') await this.learnWhetherCommandRan();
    if (this.turn.phase !== 'ran') {
      const drained = await this.drain();
      // With --exec, do not wait yet for a pod that can run only on this node. It starts again when the node is back.
      await this.awaitMoved(({ isPinned }) => !exec || !isPinned);
      if (!exec || drained.outcome === 'gone' || !(await this.runCommand(exec))) return drained;
    }
    await this.awaitNode(waitsForReboot);
    const result = await this.putBack();
    await this.awaitMoved(() => true);
    return result;
  }

  /**
   * The roll was interrupted while the command ran. Only a reboot proves that the command did its work, so otherwise it
   * is run again.
   */
  private async learnWhetherCommandRan(): Promise<void> {
    await this.awaitNode(false);
    const node = this.node;
    const hasRebooted = node && this.rolling.request.waitsForReboot && !whyNotBack(node, this.turn, true);
    await this.note({ phase: hasRebooted ? 'ran' : 'draining' });
  }

  private async drain(): Promise<Result> {
    const { ports, request, host } = this.rolling;
    this.rolling.onStep('draining');
    const node = await this.awaitResume();
    if (!node) return plainResult(this.turn.name, 'gone');
    await this.note({ phase: 'draining', moved: this.turn.moved ?? (await this.moved.before(node)) });
    const { force, surge, reason } = request;
    const drain = { action: 'drain', targets: [`node/${node.name}`], force, surge, reason } as const;
    const result = await observing(ports, async (observer) => {
      const { results, tasks } = await requestDrain(ports, observer, drain);
      return results[0] ?? (await runTasks(ports, observer, tasks, host.limits))[0];
    });
    if (result?.outcome === 'drained' || result?.outcome === 'gone') return result;
    throw new Stopped(result ?? plainResult(node.name, 'failed'));
  }

  /** Returns false if the Node has gone meanwhile. */
  private async runCommand(command: string): Promise<boolean> {
    const node = await this.awaitResume();
    if (!node) return false;
    if (!isDrainedByHand(node)) throw new Stopped(plainResult(node.name, 'undone'));
    await this.note({ phase: 'running', bootId: node.bootId });
    this.rolling.onStep('running');
    this.tell(`running the command for node/${node.name}`);
    try {
      await this.rolling.host.run(command, node);
    } catch (error) {
      await this.note({ phase: 'draining' });
      throw new Stopped(plainResult(node.name, 'failed', `${messageOf(error)}, so the node stays cordoned`));
    }
    await this.note({ phase: 'ran' });
    return true;
  }

  /** Waits until the node is known to live, or has gone. */
  private async awaitNode(waitsForReboot: boolean): Promise<void> {
    const { ports } = this.rolling;
    const { kube } = ports;
    const life = new LifeWatch(ports, this.observer, this.turn);
    let until: number | undefined;
    this.rolling.onStep('returning');
    await this.waitWhile(async () => {
      const [node] = await allInOrder([this.look(), this.observer.state.refresh()]);
      // The evidence must not go stale during a pause, so it is gathered afterwards.
      const wait = node && (whyNotBack(node, this.turn, waitsForReboot) ?? whyPaused(this.observer.snapshot({ node })));
      if (node) return [wait ?? (await life.whyNotAlive(node)) ?? []].flat();
      until ??= kube.now() + REGISTERS_WITHIN;
      return kube.now() < until ? [{ kind: 'node-deleted', until }] : [];
    });
  }

  private async putBack(): Promise<Result> {
    const { ports, host } = this.rolling;
    const node = await decidingAgain(ports.kube.signal, async () => {
      const found = await this.awaitResume();
      return found && endDrain(ports, this.observer, found, { staysCordoned: false });
    });
    if (!node) return plainResult(this.turn.name, 'gone');
    const [result] = await observing(ports, (observer) =>
      runTasks(ports, observer, [reviewTask(node, ports.kube.now())], host.limits),
    );
    if (result?.outcome === 'blocked' || result?.outcome === 'failed') throw new Stopped(result);
    return (await this.look())?.isCordoned
      ? plainResult(node.name, 'drained', "the cordon is not this roll's to lift")
      : plainResult(node.name, 'restored');
  }

  private async awaitMoved(isAwaited: (moved: Moved) => boolean): Promise<void> {
    this.rolling.onStep('moving');
    await this.waitWhile(() => this.moved.whyNotReady(this.turn.moved?.filter(isAwaited) ?? []));
  }

  /** Waits while the node or the cluster is paused, and then returns the Node as it is. */
  private async awaitResume(): Promise<Node | undefined> {
    await this.waitWhile(async () => {
      const [node] = await allInOrder([this.look(), this.observer.state.refresh()]);
      return [whyPaused(this.observer.snapshot({ node })) ?? []].flat();
    });
    return this.node;
  }

  /** The same Node, or the one that its instance has registered since. */
  private get node(): Node | undefined {
    const { uid, name, instanceId } = this.turn;
    const isAgain = (other: Node): boolean => other.name === name && other.instanceId === instanceId;
    return this.observer.nodes.get(uid) ?? this.observer.nodes.items.find(isAgain);
  }

  private async look(): Promise<Node | undefined> {
    await this.observer.reread(this.node ?? this.turn);
    return this.node;
  }

  private async waitWhile(reasons: () => Promise<Wait[]>): Promise<void> {
    const { ports, host } = this.rolling;
    const { name } = this.turn;
    const [since, told] = [ports.kube.now(), new Set<string>()];
    for (;;) {
      const waits = await decidingAgain(ports.kube.signal, reasons);
      if (waits.length === 0) return;
      const blockers = explainAll(
        waits.map((wait) => ({ object: `node/${name}`, since, ...wait })),
        ports,
        name,
      );
      if (Date.now() >= host.limits.until) throw new Stopped({ ...plainResult(name, 'blocked'), blockers });
      const isLong = waits.some((wait) => wait.kind === 'node-not-back' && 'message' in wait);
      for (const blocker of isLong || ports.kube.now() - since >= ports.config.timings.rollTellsAfter ? blockers : []) {
        if (told.size < told.add(sentence(blocker)).size) this.tell(`waiting: ${sentence(blocker)}`);
      }
      await sleep(ports.config.timings.rollLooksEvery);
    }
  }

  private async note(change: Partial<RollTurn>): Promise<void> {
    this.turn = { ...this.turn, ...change };
    await this.rolling.journal.note(this.turn);
  }

  private tell(text: string): void {
    say(this.rolling.ports, { kind: 'roll', subject: this.turn.name, text });
  }
}
