import { randomUUID } from 'node:crypto';
import { isTransient } from '../errors.js';
import { ApiFailure } from '../kubernetes/answer.js';
import type { Account } from '../model/account.js';
import type { Ports } from '../observe/ports.js';
import { SECOND } from '../time.js';
import { within } from '../wait.js';
import { inTime, lastPart, warnOfLoss } from './last-write.js';
import { bounded } from './pure/merge.js';
import type { NewPart } from './pure/storing.js';
import { historyStoreOf } from './store.js';

/** Changes are collected for this long, so that a burst of evictions makes one write. */
const COLLECT_FOR = 1.5 * SECOND;
/** The first write comes sooner, so that it is stored before even the shortest drain has ended. */
const FIRST_AFTER = SECOND / 4;
/** A request waits at most this long for its costs to be stored. After one slow write, no request waits. */
const NOTE_WITHIN = SECOND / 4;
const CLOSE_WITHIN = 2 * SECOND;
/** Writes that race are started again by the server, so one that can wait is put off by up to this for each other drain. */
const SPREAD_FOR_EACH = SECOND / 5;
/** It is also put off by this many times as long as the last write took. */
const REST = 10;
const LONGEST_DELAY = 30 * SECOND;

/** Stores one runner's part of an account. Nothing that goes wrong here holds up a drain. */
export class HistoryWriter {
  /** How many other nodes are being drained, whose runners write the same ConfigMap. */
  others = 0;
  private readonly name = randomUUID().slice(0, 8);
  private writing: Promise<void> = Promise.resolve();
  private queued: Promise<void> | undefined;
  private timer: NodeJS.Timeout | undefined;
  private plannedFor = Number.POSITIVE_INFINITY;
  private lastTook = 0;
  private isStarted = false;
  private hasWritten = false;
  private isSlow = false;
  private isDenied = false;
  private hasWarned = false;

  constructor(
    private readonly ports: Ports,
    /** Returns the account as it stands, or undefined while it may not be written. */
    private readonly current: () => Account | undefined,
  ) {}

  /**
   * No write is planned before this is called. Intake only cordons and hands the account on, and hundreds of warnings
   * would otherwise all write the history at once.
   */
  start(): void {
    this.isStarted = true;
  }

  /** `canWait` is for news whose loss in a crash would hide neither the account nor a cost. */
  soon({ canWait = false } = {}): void {
    if (!this.isStarted || (canWait && this.timer)) return;
    const delay = canWait ? Math.random() * this.others * SPREAD_FOR_EACH + REST * this.lastTook : 0;
    const wait = this.hasWritten ? COLLECT_FOR + Math.min(LONGEST_DELAY, delay) : FIRST_AFTER;
    if (Date.now() + wait >= this.plannedFor) return;
    this.stop();
    this.plannedFor = Date.now() + wait;
    this.timer = setTimeout(() => {
      this.stop();
      void this.write();
    }, wait).unref();
  }

  async now(): Promise<void> {
    const writing = this.write().then(() => true);
    if (!this.isSlow && !(await within(NOTE_WITHIN, writing))) this.isSlow = true;
  }

  /**
   * Merges the other runners' parts with this one, stores the result in place of them all, and returns it. If the
   * server fails or is slow, the host is left to try again.
   */
  async close(): Promise<Account | undefined> {
    const account = this.current();
    if (!account) return undefined;
    const unstored = { account, replaces: this.keyOf(account) };
    let whole: Account | undefined;
    const onJoined = (joined: Account): void => {
      whole = joined;
    };
    const closing = this.inTurn(() =>
      historyStoreOf(this.ports.kube).save({ part: () => lastPart(unstored), onJoined }),
    );
    try {
      await inTime(CLOSE_WITHIN, closing);
    } catch (error) {
      const handing = isTransient(error)
        ? this.ports.storeLater?.({ ...unstored, account: bounded(account) })
        : undefined;
      if (handing !== undefined) await inTime(CLOSE_WITHIN, handing).catch(() => this.warn(error));
      else this.warn(error);
    }
    return whole;
  }

  /** Cancels a planned write, because Lambda freezes a function once it has answered. */
  stop(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.plannedFor = Number.POSITIVE_INFINITY;
  }

  private keyOf({ id }: Account): string {
    return `${id}.${this.name}`;
  }

  private part(): NewPart | undefined {
    const account = this.current();
    return account && { key: this.keyOf(account), account, isLast: false };
  }

  /** Callers that come together share one write. */
  private write(): Promise<void> {
    this.queued ??= this.inTurn(async () => {
      this.queued = undefined;
      const startedAt = Date.now();
      await historyStoreOf(this.ports.kube).save({ part: () => this.part() });
      this.lastTook = Date.now() - startedAt;
    }).catch((error: unknown) => this.warn(error));
    return this.queued;
  }

  private inTurn(work: () => Promise<void>): Promise<void> {
    this.stop();
    this.hasWritten = true;
    const turn = this.writing
      .then(() => (this.isDenied ? undefined : work()))
      .catch((error: unknown) => {
        // A person who may drain but not write the history gets no warning. If the functions lack that right, `doctor`
        // says so.
        this.isDenied =
          error instanceof ApiFailure && error.status === 403 && error.isAboutAccess && !error.isTransient;
        if (!this.isDenied) throw error;
      });
    this.writing = turn.catch(() => {});
    return turn;
  }

  private warn(error: unknown): void {
    if (this.hasWarned || this.ports.kube.signal.aborted) return;
    this.hasWarned = true;
    warnOfLoss(this.ports, this.current()?.target ?? '', error);
  }
}
