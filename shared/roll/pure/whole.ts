import { faultsOf } from '../../decide/facts/health.js';
import { DAEMON_APPEARS_WITHIN, newTaints } from '../../decide/facts/nodes.js';
import { hasExited, isDaemonSetPod, workloadOf } from '../../decide/facts/pods.js';
import { isServing } from '../../decide/facts/replicas.js';
import type { Blocker } from '../../model/blocker.js';
import type { Node, Pod } from '../../model/cluster.js';
import type { RollTurn } from '../../model/roll.js';
import { conditionWords } from '../../text/repair.js';
import { SECOND } from '../../time.js';
import type { NodeQuestion, Scene } from './scene.js';

/** For a moment after a boot, a pod still shows the Ready that it had before. */
const OLD_READY_LASTS = 2 * SECOND;

/** What a turn still waits for, and what must be asked to know that. It is content if both are empty. */
export interface Lack {
  readonly blockers: Blocker[];
  readonly questions: NodeQuestion[];
}

export function hasRebooted(node: Node, { bootId }: RollTurn): boolean {
  return bootId !== undefined && (node.bootId ?? bootId) !== bootId;
}

/**
 * The workloads that have fewer Ready pods than before, and than they now want. With `unlessRefused`, one that the
 * scheduler finds no node for is left out, because only this node's return may bring it one.
 */
export function lackOfPods(
  turn: RollTurn,
  { replicas, answers, cluster }: Scene,
  { unlessRefused = false } = {},
): Lack {
  const { wanted } = answers.get(turn.uid) ?? {};
  const blockers = (turn.moved ?? []).flatMap(({ workload, ready: before }): Blocker[] => {
    const pods = replicas.get(workload) ?? [];
    const ready = pods.filter(isServing).length;
    const needed = Math.min(before, wanted?.get(workload) ?? before);
    const starting = pods.filter((pod) => !pod.isReady && !pod.deletion && !hasExited(pod));
    const refused = starting.filter(({ node, trouble }) => !node && trouble).length;
    const isRefused = refused > 0 && (refused === starting.length || ready + refused >= needed);
    if (ready >= needed || (unlessRefused && isRefused)) return [];
    const troubled = starting.find(({ trouble }) => trouble);
    const message = starting.length === 0 ? 'no replacement has been created' : troubled?.trouble;
    const hasNoRoom = troubled && !troubled.node;
    return [
      {
        kind: 'not-ready-elsewhere',
        object: workload,
        since: turn.beganAt ?? cluster.now,
        ready,
        needed,
        message,
        hasNoRoom,
      },
    ];
  });
  return { blockers, questions: blockers.length > 0 && !wanted ? ['wanted'] : [] };
}

/** What a node that is back lacks of what it had before its turn. */
export function lackOfNode(turn: RollTurn, node: Node, scene: Scene): Lack {
  const { lacks, questions } = missingOn(turn, node, scene);
  const since = turn.backAt ?? scene.cluster.now;
  const blocker = { kind: 'node-not-whole', object: `node/${node.name}`, since, lacks: lacks.join(', ') } as const;
  return { blockers: lacks.length > 0 ? [blocker] : [], questions };
}

interface Missing {
  readonly lacks: string[];
  readonly questions: NodeQuestion[];
}

/** A new Node is often tainted until its daemons have set it up. */
export function lackOfReplacement(turn: RollTurn, { old, fresh }: { old: Node; fresh: Node }, scene: Scene): Missing {
  if (!fresh.isReady || fresh.isCordoned)
    return { lacks: [fresh.isReady ? 'an uncordon' : 'a Ready Node'], questions: [] };
  const { lacks, questions } = missingOn(turn, fresh, scene);
  const taints = newTaints(old, fresh).map((key) => `the removal of the taint ${key}`);
  const faults = faultsOf(fresh, scene.cluster.config.repair).map(
    ({ condition }) => `the end of ${conditionWords(condition)}`,
  );
  return { lacks: [...taints, ...faults, ...lacks], questions };
}

function missingOn(turn: RollTurn, node: Node, scene: Scene): Missing {
  const { daemons = [], drivers = [], balancers = [], mayTurnUnhealthy } = turn.before ?? {};
  const answers = scene.answers.get(turn.uid) ?? {};
  const awaitedBalancers = node.isCordoned ? [] : balancers;
  const states = answers.balancers;
  const isBack = (state: string | undefined): boolean =>
    state === 'healthy' || (state === 'unhealthy' && mayTurnUnhealthy === true);
  const lacks = [
    ...daemons.filter((daemon) => !isDaemonBack(daemon, turn, node, scene)).map((daemon) => `a Ready pod of ${daemon}`),
    ...drivers
      .filter((driver) => answers.drivers && !answers.drivers.includes(driver))
      .map((driver) => `the CSI driver ${driver}`),
    ...(typeof states === 'string'
      ? [`the word of its load balancers, which cannot be asked: ${states}`]
      : awaitedBalancers.filter((name) => states && !isBack(states.get(name))).map((name) => `its health in ${name}`)),
  ];
  return {
    lacks,
    questions: [
      ...(drivers.length > 0 && answers.drivers === undefined ? (['drivers'] as const) : []),
      ...(awaitedBalancers.length > 0 && !states ? (['balancers'] as const) : []),
    ],
  };
}

function isDaemonBack(daemon: string, turn: RollTurn, node: Node, { podsOn, cluster }: Scene): boolean {
  const pods = podsOn.get(node.name)?.filter((pod) => isDaemonSetPod(pod) && workloadOf(pod) === daemon) ?? [];
  if (pods.length === 0) return cluster.now >= Math.max(turn.backAt ?? 0, node.readyChangedAt) + DAEMON_APPEARS_WITHIN;
  // A pod's times are in whole seconds, so one in the treatment's own second proves nothing while an old Ready can last.
  const round = cluster.now < (turn.backAt ?? 0) + OLD_READY_LASTS ? Math.ceil : Math.floor;
  const since = hasRebooted(node, turn) ? round((turn.treatedAt ?? 0) / SECOND) * SECOND : 0;
  const isNew = ({ readyChangedAt, runningSince = 0 }: Pod): boolean => Math.max(readyChangedAt, runningSince) >= since;
  return pods.some((pod) => isServing(pod) && isNew(pod));
}
