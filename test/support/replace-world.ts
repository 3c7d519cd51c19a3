import { afterUpdate } from '../../shared/decide/facts/marks.js';
import { decide } from '../../shared/decide/index.js';
import { KEYS } from '../../shared/names.js';
import { decideUndo } from '../../shared/reconcile/pure/undo.js';
import { obstacleTo } from '../../shared/roll/pure/capacity.js';
import { decideRoll } from '../../shared/roll/pure/index.js';
import { cancelledRoll, newRoll, resumedRoll, undoneRoll } from '../../shared/roll/pure/opening.js';
import { drainCauseOf } from '../../shared/roll/pure/scene.js';
import { aNode, aSnapshot, NOW } from './builders.js';

const BASE = aSnapshot();
const BEFORE = { daemons: [], drivers: [], balancers: [] };

/**
 * An owner and its nodes with no cluster behind them, for the properties of a roll that replaces. A member, its instance and
 * its Node have the same name. Nothing happens by itself. `kind` is `launches`, `resizes` or `machines`.
 */
export class ReplaceWorld {
  now = NOW;
  isPaused = false;
  breaches = [];
  lostCalls = 0;
  nodes = new Map([['spare', aNode('spare')]]);
  members = [];
  tokens = new Map();
  runners = [];
  count = 0;

  constructor({ kind, size, maxUnavailable, isImageBad }) {
    Object.assign(this, {
      kind,
      size,
      wanted: size,
      isImageBad,
      terms: { targets: [], treatment: 'replace', maxUnavailable },
    });
    this.names = Array.from({ length: size }, (_, index) => `n${index}`);
    for (const id of this.names) this.join(this.add({ id, isOld: true }));
    this.roll = newRoll(
      this.terms,
      this.names.map((name) => this.nodes.get(name)),
      [],
      NOW,
    );
    for (const index of [0, 1]) this.restart(index);
  }

  get live() {
    return this.members.filter(({ state }) => state === 'live');
  }

  restart(index) {
    this.runners[index] = {
      id: `runner-${++this.count}`,
      drains: new Map(),
      replies: new Map(),
      released: new Set(),
      answers: new Map(),
    };
  }

  wait(seconds) {
    this.now += seconds * 1000;
    // An owner acts on its size within seconds.
    for (let tries = 0; tries < 5 && seconds > 5; tries++) this.reconcile();
    for (const { answers } of this.runners) answers.clear();
  }

  runAgain() {
    if (this.roll && !this.roll.isCancelled)
      this.roll = resumedRoll(this.roll, this.terms, [...this.nodes.values()], this.now);
  }

  startOver() {
    const nodes = [...this.nodes.values()];
    const pool = nodes.filter(({ name }) => this.live.some(({ id }) => id === name));
    if (!this.roll || this.roll.isCancelled) return;
    this.roll = newRoll(this.terms, pool, nodes, this.now, this.roll);
  }

  /** Spot takes a replacement that no finished turn relies on, and its owner starts another. */
  loseNewest() {
    const ids =
      this.roll?.left.flatMap(({ replacement: it }) => (it?.member && !it.retiring ? it.member.id : [])) ?? [];
    const member = this.live.findLast(({ id }) => ids.includes(id));
    if (!member) return;
    member.state = 'ended';
    this.nodes.delete(member.id);
    this.hasLostOne = true;
  }

  cancel() {
    this.isCancelled ||= this.roll !== undefined;
    if (this.roll) this.roll = cancelledRoll(this.roll).roll;
  }

  undo(name) {
    const node = this.nodes.get(name);
    if (
      !node ||
      !this.roll ||
      !this.live.some(({ id }) => id === name) ||
      this.members.find(({ id }) => id === name).mark
    )
      return;
    this.roll = undoneRoll(this.roll, [node], this.now) ?? this.roll;
    const update = decideUndo(node, { forgets: false });
    if (update) this.put(afterUpdate(update));
  }

  scaleUp() {
    // A rise just after a fall would hide that from an owner of Machines. The sandbox's tests have that case.
    if (this.live.length > this.size) return;
    this.size++;
    this.wanted++;
  }

  /** Everything that is slow takes one step. */
  advance() {
    this.wait(2);
    this.reconcile();
    for (const member of this.members) {
      if (member.state === 'live' && !this.nodes.has(member.id) && !member.isBad && member.age++ > 0) this.join(member);
      if (member.state === 'ended') this.nodes.delete(member.id);
      if (member.state === 'leaving') member.state = 'held';
    }
    for (const { drains } of this.isPaused ? [] : this.runners)
      for (const [uid] of [...drains].filter(([, result]) => result === 'running')) this.drain(uid, drains);
  }

  /** A person mends the image, and runs the command until the roll has ended. */
  finish() {
    Object.assign(this, { isPaused: false, isImageBad: false });
    for (let round = 0; round < 400 && this.roll; round++) {
      if (round % 20 === 0) this.runAgain();
      for (const index of [0, 0, 0, 0, 1, 1, 1]) this.step(index);
      this.advance();
      this.wait(round % 5 === 4 ? 100 : 0);
    }
    for (let round = 0; round < 9; round++) this.advance();
  }

  /** One decision of one runner, with its first write. With `loses`, a call's answer never arrives. */
  step(index, { loses = false } = {}) {
    const runner = this.runners[index];
    const { actions } = decideRoll(this.sceneFor(runner));
    const isHarmless = ({ kind }) => kind === 'ask' || kind === 'drain';
    for (const action of [...actions.filter(isHarmless), ...actions.filter((each) => !isHarmless(each)).slice(0, 1)])
      this.perform(action, runner, loses);
    this.now += 10;
  }

  perform(action, runner, loses) {
    const { kind, node, turn } = action;
    if (kind === 'store') this.roll = action.roll;
    if (kind === 'record' || kind === 'restore') this.put(afterUpdate(action.update));
    if (kind === 'record') runner.drains.delete(action.update.node.uid);
    if (kind === 'drain') runner.drains.set(node.uid, 'running');
    if (kind === 'ask') runner.answers.set(turn.uid, this.answersAbout());
    if (kind === 'mark-machine')
      this.members.find(({ id }) => id === action.machine.uid).mark = action.key && `drainward/${action.key}`;
    if (kind === 'release') this.members.find(({ id }) => id === action.instanceId).state = 'ended';
    if (kind === 'mark') {
      const { key, isTainted, isShielded } = action.marks ?? {};
      const taints = isTainted ? [{ key: KEYS.awaitsTurn, value: key, effect: 'PreferNoSchedule' }] : [];
      this.put({ ...node, taints, shieldedBy: isShielded ? { key, shields: [] } : undefined });
    }
    if (kind !== 'call') return;
    const reply = this.call(turn.replacement);
    if (loses) this.lostCalls++;
    runner.replies.set(turn.uid, { ...(loses ? { kind: 'lost' } : reply), at: turn.replacement.call.at });
    runner.answers.delete(turn.uid);
  }

  call({ call, token, retiring }) {
    const owner = this.owner();
    const member = owner.members.find(({ id, state }) => id === retiring?.id && state === 'live');
    const isLate = this.now > call.at + BASE.config.timings.callIsSentWithin;
    if (isLate || (!call.isRepeat && (call.size !== this.size || obstacleTo({ kind: call.kind, member }, owner))))
      return { kind: 'not-now' };
    if (this.isPaused) this.breaches.push('a call during a pause');
    if (call.zone && this.tokens.has(token)) return { kind: 'done', instanceId: this.tokens.get(token) };
    this.size += { grow: 1, shrink: -1, forget: 0 }[call.kind];
    if (this.size > this.wanted + Number(this.terms.maxUnavailable)) this.breaches.push('too many extra instances');
    if (this.size < this.wanted) this.breaches.push('too few instances');
    if (call.kind === 'grow') this.tokens.set(token, call.zone && this.add().id);
    else if (this.kind === 'machines') this.tokens.delete(token);
    else if (member)
      this.end(
        this.members.find(({ id }) => id === member.id),
        'leaving',
      );
    return { kind: 'done', instanceId: this.tokens.get(token) };
  }

  reconcile() {
    if (this.live.length < this.size) this.add();
    else if (this.live.length > this.size) this.end(this.live.find(({ mark }) => mark) ?? this.live[0], 'ended');
  }

  add(more = {}) {
    this.members.push({
      id: `new-${++this.count}`,
      state: 'live',
      age: 0,
      isBad: this.isImageBad && !more.isOld,
      ...more,
    });
    return this.members.at(-1);
  }

  join({ id }) {
    this.put(aNode(id, { instanceId: id, zone: 'a' }));
  }

  end(member, state) {
    const node = this.nodes.get(member.id);
    if (node && drainCauseOf(node)?.state !== 'drained')
      this.breaches.push(`${member.id} was retired, and not drained`);
    member.state = state;
  }

  /** The drain is the real decision, on a node whose pods go at once. */
  drain(uid, drains) {
    const name = uid.slice('uid-'.length);
    const nextWrite = () =>
      this.nodes.has(name) &&
      decide(this.snapshot(this.nodes.get(name))).actions.find(({ kind }) => kind === 'update-node');
    const wasCordoned = this.nodes.get(name)?.isCordoned;
    for (let write = nextWrite(); write; write = nextWrite()) this.put(afterUpdate(write));
    const inService = this.live.filter(({ id }) => this.nodes.get(id)?.isCordoned === false).length;
    const isTaken = this.names.includes(name) && !wasCordoned && this.nodes.get(name)?.isCordoned;
    // A drain that is under way cannot know at once that the replacement has gone.
    if (isTaken && !this.hasLostOne && inService < this.names.length)
      this.breaches.push(`${name} was drained before it had a replacement`);
    drains.set(uid, { outcome: 'drained', notes: [] });
  }

  put(node) {
    this.nodes.set(node.name, node);
  }

  owner() {
    const isOfMachines = this.kind === 'machines';
    return {
      address: { kind: isOfMachines ? 'machineset' : 'group', name: 'pool' },
      ...{ size: this.size, min: 0, max: 99, counted: this.live.length, launchesInZone: this.kind === 'launches' },
      tokens: isOfMachines ? [...this.tokens.keys()] : undefined,
      members: this.members.map(({ id, state, mark }) => ({
        id,
        name: id,
        instanceId: id,
        zone: 'a',
        state,
        goesFirst: state === 'live' && mark,
      })),
    };
  }

  answersAbout() {
    return {
      survey: { moved: [], before: BEFORE },
      fit: { moved: [], misfits: [] },
      owner: { found: this.owner(), readAt: this.now },
    };
  }

  snapshot(node = undefined) {
    const state = { places: [], pausedAt: this.isPaused ? NOW : undefined };
    const contents = { ...BASE.contents, pods: [] };
    return {
      ...BASE,
      now: this.now,
      state,
      nodes: [...this.nodes.values()],
      node,
      instanceId: node?.instanceId,
      contents,
    };
  }

  sceneFor({ id, ...own }) {
    const machines =
      this.kind === 'machines'
        ? this.live.map(({ id, mark }) => ({ kind: 'openshift', uid: id, instanceId: id, deleteMark: mark }))
        : [];
    const nothing = {
      podsOn: new Map(),
      replicas: new Map(),
      treatments: new Map(),
      staleClaims: new Set(),
      unmarkable: new Set(),
    };
    return {
      ...own,
      ...nothing,
      cluster: this.snapshot(),
      machines,
      key: 'key',
      roll: this.roll,
      otherRolls: [],
      runner: id,
      mayBegin: true,
    };
  }
}
