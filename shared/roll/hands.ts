import pLimit from 'p-limit';
import { Failure, isTransient, messageOf } from '../errors.js';
import { setRollMarks, updateNode } from '../kubernetes/nodes.js';
import { readRolls, swapRoll } from '../kubernetes/rolls.js';
import { markMachine } from '../machines/write.js';
import type { Node } from '../model/cluster.js';
import type { OwnerReply } from '../model/owner.js';
import { plainResult, type Result } from '../model/result.js';
import type { Roll, RollTurn } from '../model/roll.js';
import { manualTask } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import { type Ports, say } from '../observe/ports.js';
import { putBackAll, writeAndTell } from '../reconcile/undo.js';
import { allInOrder, sleep } from '../wait.js';
import { noteEnd } from './history.js';
import type { RollHost } from './host.js';
import type { Lookout } from './lookout.js';
import { sendToOwner } from './owner-calls.js';
import { drainCauseOf, type MarkAction, type RollAction, type Treated } from './pure/scene.js';

const MOST_MARKS_AT_ONCE = 8;
/** An API server that has just started denies a few requests, so one denial proves nothing. */
const MOST_DENIALS = 4;
/** A claim is renewed this many times within the time that it lasts. */
const RENEWALS = 6;

/** Carries out a roll's actions, each once, and remembers what came of those that go on in the background. */
export class Hands {
  readonly drains = new Map<string, 'running' | Result>();
  readonly treatments = new Map<string, Treated>();
  readonly replies = new Map<string, OwnerReply & { at: number }>();
  readonly released = new Set<string>();
  readonly unmarkable = new Set<string>();
  private readonly background = new Set<Promise<unknown>>();
  private readonly denials = new Map<string, number>();
  private failure: unknown;

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    private readonly lookout: Lookout,
    private readonly host: RollHost,
    private readonly onNews: () => void,
  ) {}

  get isBusy(): boolean {
    return this.background.size > 0;
  }

  /** Throws, once, what went wrong with a question. */
  throwFailure(): void {
    const { failure } = this;
    this.failure = undefined;
    if (failure) throw failure;
  }

  async settle(): Promise<void> {
    await Promise.all(this.background);
  }

  /** `others` are the decision's other actions. Its marks are all written together. */
  async perform(action: RollAction, others: readonly RollAction[]): Promise<void> {
    const { ports, observer } = this;
    switch (action.kind) {
      case 'store':
        return this.store(action);
      case 'mark':
      case 'mark-machine': {
        const limit = pLimit(MOST_MARKS_AT_ONCE);
        const marks = others.filter((each) => each.kind === 'mark' || each.kind === 'mark-machine');
        return void (await allInOrder(marks.map((mark) => limit(() => this.mark(mark)))));
      }
      case 'record': {
        const node = await updateNode(ports.kube, action.update);
        if (node) observer.nodes.put(node);
        return void this.drains.delete(action.update.node.uid);
      }
      case 'restore':
        if (await writeAndTell(ports, observer, action.update)) await putBackAll(ports, observer, action.update.node);
        return;
      case 'ask':
        return this.leave(
          this.lookout.questions.ask(action.question, action.turn, action.node).catch((error: unknown) => {
            this.failure ??= error;
          }),
        );
      case 'drain':
        return this.drain(action.node);
      case 'call':
        return this.call(action.turn);
      case 'release':
        return this.release(action);
      case 'treat':
        this.treatments.set(action.turn.uid, 'running');
        return this.leave(this.treat(action.turn, action.node));
    }
  }

  private leave(work: Promise<unknown>): void {
    const running = work.finally(() => {
      this.background.delete(running);
      this.onNews();
    });
    this.background.add(running);
  }

  private async store({ roll, about = 'roll', text }: RollAction & { kind: 'store' }): Promise<void> {
    const { ports, lookout } = this;
    const before = lookout.roll;
    if (!roll && before) await noteEnd(ports, lookout.key, before);
    const written = await swapRoll(ports.kube, lookout.rolls, lookout.key, roll);
    if (!written) return;
    lookout.rolls = written;
    if (text) say(ports, { kind: 'roll', subject: about, text });
  }

  private async mark(action: MarkAction): Promise<void> {
    const { ports, observer } = this;
    const object = action.kind === 'mark' ? action.node : action.machine;
    try {
      if (action.kind === 'mark') {
        const node = await setRollMarks(ports.kube, action.node, action.marks);
        return node ? observer.nodes.put(node) : await observer.reread(action.node);
      }
      const machine = await markMachine(ports.kube, action.machine, action.mark, action.key);
      return machine ? observer.machines.put(machine) : await observer.machines.refresh();
    } catch (error) {
      if (isTransient(error)) throw error;
      const denials = (this.denials.get(object.uid) ?? 0) + 1;
      this.denials.set(object.uid, denials);
      if (denials < MOST_DENIALS) return sleep(ports.config.timings.firstPauseAfterDenial, ports.kube.signal);
      this.unmarkable.add(object.uid);
      say(ports, {
        kind: 'warning',
        subject: object.name,
        text: `cannot change the roll's marks on ${object.name}: ${messageOf(error)}`,
      });
    }
  }

  private async call({ uid, replacement }: RollTurn): Promise<void> {
    if (!replacement?.call) return;
    const { at } = replacement.call;
    // Whatever is thrown from here on, the call is not sent a second time.
    this.replies.set(uid, { kind: 'lost', at });
    this.replies.set(uid, { ...(await sendToOwner(this.ports, this.observer, replacement, replacement.call)), at });
    this.lookout.questions.forget(uid);
  }

  /** A deployed stack would complete the hook too, so a refusal only costs time. */
  private async release({ group, instanceId }: RollAction & { kind: 'release' }): Promise<void> {
    const { aws, config, signal } = this.ports;
    await (await aws.autoScaling())
      .complete({ group, instanceId, hookName: config.hookName }, signal)
      .catch((error: unknown) => {
        if (isTransient(error)) throw error;
        say(this.ports, {
          kind: 'warning',
          subject: instanceId,
          text: `cannot complete the hook of ${instanceId}: ${messageOf(error)}`,
        });
      });
    this.released.add(instanceId);
  }

  private drain(node: Node): void {
    const { uid } = node;
    const cause = drainCauseOf(node);
    if (!cause) return;
    this.drains.set(uid, 'running');
    this.leave(
      this.host.drain(manualTask(node, cause)).then(
        (result) => this.drains.set(uid, result),
        (error: unknown) => {
          if (!isTransient(error)) return this.drains.set(uid, plainResult(node.name, 'failed', messageOf(error)));
          this.failure ??= error;
          return this.drains.delete(uid);
        },
      ),
    );
  }

  private async treat({ uid, treatedAt = 0 }: RollTurn, node: Node): Promise<void> {
    const { ports, lookout, host } = this;
    const isReboot = lookout.roll?.terms?.treatment === 'reboot';
    const text = isReboot ? `rebooting node/${node.name}` : `running the command for node/${node.name}`;
    say(ports, { kind: 'roll', subject: node.name, text });
    const ended = new AbortController();
    const renewing = this.renewClaim(uid, ended.signal);
    let treated: Treated = {};
    try {
      if (isReboot) await this.reboot(node, treatedAt);
      else if (host.exec) await host.exec(node);
      else throw new Failure('this runner has no command to run');
    } catch (error) {
      treated = { failure: messageOf(error), isTransient: isTransient(error) };
      if (treated.isTransient)
        say(ports, {
          kind: 'warning',
          subject: node.name,
          text: `the reboot may not have been sent: ${treated.failure}`,
        });
    }
    ended.abort();
    await renewing;
    lookout.questions.forget(uid);
    this.treatments.set(uid, treated);
  }

  /** Any runner repeats a reboot that has not shown in time, so one that could no longer show in time is not sent. */
  private async reboot({ instanceId = '' }: Node, claimedAt: number): Promise<void> {
    const { aws, kube, config, signal } = this.ports;
    const ec2 = await aws.ec2();
    if (kube.now() > claimedAt + config.timings.callIsSentWithin)
      throw new Failure('it was held up for too long', true);
    await ec2.reboot(instanceId, signal);
  }

  /** This does not wait for the decisions, so that no slow write of theirs can let the claim lapse. */
  private async renewClaim(uid: string, ended: AbortSignal): Promise<void> {
    const { kube, config } = this.ports;
    const { key, runner } = this.lookout;
    const renew = (turn: RollTurn): RollTurn =>
      turn.uid === uid && turn.claim?.by === runner
        ? { ...turn, claim: { by: runner, beat: turn.claim.beat + 1 } }
        : turn;
    const once = async (): Promise<boolean> => {
      const rolls = await readRolls(kube);
      const roll: Roll | undefined = rolls.byKey.get(key);
      if (!roll?.left.some((turn) => renew(turn) !== turn)) return true;
      return (await swapRoll(kube, rolls, key, { ...roll, left: roll.left.map(renew) })) !== undefined;
    };
    for (let isRenewed = true; ; isRenewed = await once().catch(() => false)) {
      await sleep(config.timings.claimLasts / RENEWALS / (isRenewed ? 1 : RENEWALS), ended).catch(() => {});
      if (ended.aborted) return;
    }
  }
}
