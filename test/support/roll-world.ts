import { afterUpdate } from '../../shared/decide/facts/marks.js';
import { decide } from '../../shared/decide/index.js';
import { KEYS } from '../../shared/names.js';
import { decideUndo } from '../../shared/reconcile/pure/undo.js';
import { decideRoll } from '../../shared/roll/pure/index.js';
import { cancelledRoll, newRoll, resumedRoll } from '../../shared/roll/pure/opening.js';
import { drainCauseOf } from '../../shared/roll/pure/scene.js';
import { aCause, aNode, aPod, aSnapshot, NOW } from './builders.js';

const WEB = 'replicaset/shop/web';
const INGRESS = 'daemonset/shop/ingress';
const BASE = aSnapshot();

/**
 * A pool with no cluster behind it, for the properties of `decideRoll`. Each node runs a daemon and one replica. Nothing
 * happens by itself: a test says which runner decides next, and which slow thing comes to its end.
 */
export class RollWorld {
  now = NOW;
  isPaused = false;
  /** What the runners did, each with the world as it was just before. */
  deeds = [];
  nodes = new Map();
  runners = [];
  hidden = new Map();
  private count = 0;

  constructor({ zones, drainedBefore, mustBeApart, ...terms }) {
    Object.assign(this, {
      mustBeApart,
      terms: { targets: [], waitsForReboot: terms.treatment === 'reboot', ...terms },
    });
    this.names = zones.map((_, index) => `n${index}`);
    this.wasOut = this.names.filter((_, index) => drainedBefore.includes(index));
    for (const [index, name] of this.names.entries()) {
      const record = {
        version: 1,
        uid: `uid-${name}`,
        causes: [aCause('manual', { state: 'drained' })],
        cordon: { at: NOW, ours: true },
      };
      const isOut = this.wasOut.includes(name);
      this.nodes.set(
        name,
        aNode(name, { zone: zones[index], bootId: '0', ...(isOut && { isCordoned: true, record }) }),
      );
      this.hidden.set(name, {
        daemonSince: 0,
        daemon: 'ready',
        replica: isOut ? 'none' : 'home',
        reboots: 0,
        commands: 0,
      });
    }
    this.roll = newRoll(this.terms, [...this.nodes.values()], [], NOW);
    this.nodes.set('spare', aNode('spare'));
    for (const index of [0, 1]) this.restart(index);
  }

  /** Kills a runner with its command, and starts another. */
  restart(index) {
    this.runners[index] = {
      id: `runner-${++this.count}`,
      drains: new Map(),
      treatments: new Map(),
      answers: new Map(),
    };
  }

  runAgain() {
    if (this.roll && !this.roll.isCancelled)
      this.roll = resumedRoll(this.roll, this.terms, [...this.nodes.values()], this.now);
  }

  cancel() {
    if (this.roll) this.roll = cancelledRoll(this.roll).roll;
    this.isCancelled ||= this.roll !== undefined;
  }

  undo(name) {
    const node = this.nodes.get(name);
    const update = drainCauseOf(node) && decideUndo(node, { forgets: false });
    if (!update) return;
    this.put(afterUpdate(update));
    this.wasOut = this.wasOut.filter((each) => each !== name);
    this.hidden.get(name).wasUndone = true;
  }

  /** Its Node stays Ready, as a real one does for a while. */
  terminate(name) {
    if (this.hidden.get(name).commands > 0 && this.nodes.get(name).isCordoned) this.hidden.get(name).isEnding = true;
    for (const { answers } of this.runners) answers.clear();
  }

  /** The next slow thing about this node comes to its end. */
  advance(name) {
    const [node, hidden] = [this.nodes.get(name), this.hidden.get(name)];
    if (!node) return;
    this.now += 2000;
    for (const { drains, treatments, answers } of this.runners) {
      answers.clear();
      // A turn goes by the UID that its Node had at first.
      const uid = `uid-${name}`;
      if (treatments.get(uid) === 'running') return void treatments.set(uid, {});
      if (drains.get(node.uid) === 'running') return void this.drain(node, drains);
    }
    if (hidden.isEnding) this.nodes.delete(name);
    else if (hidden.isBooting) {
      Object.assign(hidden, { isBooting: false, daemon: 'stale' });
      this.put({ ...node, bootId: String(hidden.reboots) });
    } else if (hidden.daemon !== 'ready')
      Object.assign(hidden, { daemon: hidden.daemon === 'stale' ? 'starting' : 'ready', daemonSince: this.now });
    if (hidden.replica === 'starting' && !this.hasNoRoom(name) && hidden.daemon === 'ready') hidden.replica = 'moved';
  }

  /** One decision of one runner, with its first write. */
  step(index) {
    const runner = this.runners[index];
    const decision = decideRoll(this.sceneFor(runner));
    const isHarmless = ({ kind }) => kind === 'ask' || kind === 'drain';
    const write = decision.actions.find((action) => !isHarmless(action));
    for (const action of [...decision.actions.filter(isHarmless), ...(write ? [write] : [])]) {
      const hidden = new Map([...this.hidden].map(([name, each]) => [name, { ...each }]));
      const running = this.runners.flatMap(({ treatments }) =>
        [...treatments].filter(([, it]) => it === 'running').map(([uid]) => uid),
      );
      const { isPaused, roll, terms, wasOut } = this;
      this.deeds.push({ action, nodes: new Map(this.nodes), hidden, running, isPaused, roll, terms, wasOut });
      this.perform(action, runner);
    }
    return decision;
  }

  private perform(action, runner) {
    const { kind, node, turn } = action;
    if (kind === 'store') this.roll = action.roll;
    if (kind === 'record' || kind === 'restore') this.put(afterUpdate(action.update));
    if (kind === 'record') runner.drains.delete(action.update.node.uid);
    if (kind === 'drain') runner.drains.set(node.uid, 'running');
    if (kind === 'ask') runner.answers.set(turn.uid, this.answersAbout(turn.name));
    if (kind === 'mark') {
      const { key, isTainted, isShielded } = action.marks ?? {};
      const taints = isTainted ? [{ key: KEYS.awaitsTurn, value: key, effect: 'PreferNoSchedule' }] : [];
      this.put({ ...node, taints, shieldedBy: isShielded ? { key, shields: [] } : undefined });
    }
    if (kind === 'treat') {
      const hidden = this.hidden.get(node.name);
      runner.treatments.set(turn.uid, 'running');
      if (this.terms.treatment === 'exec') hidden.commands++;
      else Object.assign(hidden, { reboots: hidden.reboots + 1, isBooting: true });
    }
  }

  /** The drain is the real decision, on a node whose pods go at once. */
  private drain({ name, uid }, drains) {
    if (this.isPaused) return;
    const nextWrite = () =>
      decide(this.snapshot(this.nodes.get(name))).actions.find(({ kind }) => kind === 'update-node');
    for (let write = nextWrite(); write; write = nextWrite()) this.put(afterUpdate(write));
    const hidden = this.hidden.get(name);
    if (this.nodes.get(name).isCordoned && hidden.replica === 'home') hidden.replica = 'starting';
    drains.set(uid, { outcome: this.nodes.get(name).isCordoned ? 'drained' : 'undone', notes: [] });
  }

  private put(node) {
    this.nodes.set(node.name, node);
  }

  private hasNoRoom(name) {
    return this.mustBeApart && this.terms.treatment !== 'drain' && this.nodes.get(name)?.isCordoned;
  }

  private replicas() {
    return [...this.hidden].flatMap(([name, { replica }]) => {
      const refused = this.hasNoRoom(name) && { node: undefined, trouble: 'no room' };
      return replica === 'none' ? [] : [aPod(name, replica === 'starting' ? { isReady: false, ...refused } : {})];
    });
  }

  private answersAbout(name) {
    const { isEnding, replica } = this.hidden.get(name);
    const node = this.nodes.get(name);
    const moved =
      replica === 'home' ? [{ workload: WEB, ready: this.replicas().filter(({ isReady }) => isReady).length }] : [];
    const before = {
      daemons: [INGRESS],
      drivers: [],
      balancers: [],
      keepsDrain: node && drainCauseOf(node) !== undefined,
    };
    const life = isEnding ? { kind: 'ending', message: 'it ends' } : { kind: 'alive' };
    return { survey: { moved, before }, life: { life, heartbeatAt: 0 }, wanted: new Map() };
  }

  private snapshot(node = undefined) {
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

  private sceneFor({ id, drains, treatments, answers }) {
    const turns = this.roll?.left ?? [];
    for (const [uid, treated] of treatments)
      if (treated !== 'running' && !turns.some((turn) => turn.uid === uid && turn.claim?.by === id))
        treatments.delete(uid);
    const owner = { kind: 'DaemonSet', name: 'ingress', uid: 'ds' };
    const daemonOf = ({ daemon, daemonSince }) =>
      aPod('ingress', { owner, isReady: daemon !== 'starting', readyChangedAt: daemonSince });
    const isLost = ({ claim }) => claim && !this.runners.some((runner) => runner.id === claim.by);
    return {
      cluster: this.snapshot(),
      machines: [],
      key: 'key',
      roll: this.roll,
      otherRolls: [],
      podsOn: new Map([...this.hidden].map(([name, hidden]) => [name, [daemonOf(hidden)]])),
      replicas: new Map([[WEB, this.replicas()]]),
      runner: id,
      mayBegin: true,
      staleClaims: new Set(turns.filter(isLost).map(({ uid }) => uid)),
      unmarkable: new Set(),
      drains,
      treatments,
      answers,
    };
  }
}
