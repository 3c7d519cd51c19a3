import type { Blocker } from '../../model/blocker.js';
import type { Pod } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { Finding } from '../../model/finding.js';
import { UPSTREAM } from '../../names.js';
import { counted, isoTime, shellWord } from '../../printable.js';
import { explainAll } from '../../text/blockers.js';
import { sectionFor } from '../../text/manual.js';
import { explainOutage } from '../../text/surge.js';
import type { Stall } from './fit/index.js';
import { misfitAdvice, misfitWords, stallWords } from './fit-words.js';
import { type DrainRisk, severityOf, type Trouble, workloadOfRisk } from './risks.js';

/** Each suggested command gets these flags, so that pasting it cannot change another cluster than the one checked. */
export type ConnectionFlags = Record<'kubectl' | 'drainward', readonly string[]>;

interface Words {
  readonly object?: string;
  readonly reason: string;
  readonly advice: string;
  readonly command: readonly [program: keyof ConnectionFlags, ...words: string[]];
}

interface RiskContext {
  readonly workload: string;
  readonly node: string;
  readonly pod?: Pod;
  /** These are the pods, written as kubectl's arguments. */
  readonly pods: readonly string[];
  readonly podCount: number;
}

/** Merges the problems of one kind in one workload into a single finding. */
export function explainRisks(risks: readonly DrainRisk[], snapshot: Snapshot, reach: ConnectionFlags): Finding[] {
  const [first] = risks;
  if (!first) return [];
  const { trouble, node, pod } = first;
  const workload = workloadOfRisk(first);
  const all = risks.flatMap((risk) => risk.pod ?? []);
  const pods = ['pod', ...all.map(({ name }) => name), '-n', pod?.namespace ?? ''];
  const words = wordsFor(trouble, { workload, node, pod, pods, podCount: all.length }, snapshot);
  const [program, ...rest] = words.command;
  const command = [program, ...rest, ...reach[program]].map(shellWord).join(' ');
  const kind = kindOf(trouble);
  return [
    {
      kind,
      severity: severityOf(first),
      workload,
      object: words.object ?? workload,
      reason: words.reason,
      remedy: `${words.advice}: ${command}`,
      command,
      docs: sectionFor(kind),
      pods: all.map(({ key }) => key).sort(),
      nodes: [...new Set(risks.map((risk) => risk.node))].sort(),
      since: isoTime(snapshot.now),
    },
  ];
}

function kindOf(trouble: Trouble): Finding['kind'] {
  if (trouble.kind === 'stall') return stallKind(trouble.stall);
  return trouble.kind === 'blocker' ? trouble.blocker.kind : trouble.kind;
}

/** The blocker that the drain would be left with. */
export function stallKind({ budget }: Stall): 'budget' | 'replacement-stuck' {
  return budget ? 'budget' : 'replacement-stuck';
}

export function explainStall(stall: Stall): Words {
  const { pod, budget, cause } = stall;
  const { name, namespace } = cause?.pod ?? pod;
  const advice = cause ? misfitAdvice(cause) : 'Give the budget room for the pods that nothing replaces';
  return {
    object: budget && `poddisruptionbudget/${budget.key}`,
    reason: `${budget ? 'would run out of room' : 'would wait for its surge for ever'}, because ${stallWords(stall)}`,
    advice: `${advice}. To see what the pod asks for`,
    command: ['kubectl', 'get', 'pod', name, '-n', namespace, '-o', 'yaml'],
  };
}

function wordsFor(trouble: Trouble, subject: RiskContext, snapshot: Snapshot): Words {
  const { node, pod, pods } = subject;
  switch (trouble.kind) {
    case 'blocker': {
      const [{ object, reason } = { object: '', reason: '' }] = explainAll([trouble.blocker], snapshot, node);
      return { object, reason, ...wayPast(trouble.blocker, subject) };
    }
    case 'budget':
      return budgetWords(trouble, subject);
    case 'stall':
      return explainStall(trouble.stall);
    case 'outage': {
      const { whyNot, services } = explainOutage(trouble.outage);
      const clients = services ? `, and so would ${services.join(' and ')}` : '';
      const reason = `would be left with no Ready pod${clients}${whyNot ? `, even with --surge: ${whyNot}` : ''}`;
      if (whyNot || subject.workload.startsWith('service/'))
        return {
          reason,
          advice: `${whyNot ? 'Choose a time for its outage' : 'Drain with --surge'}. To see the pods`,
          command: ['kubectl', 'get', ...pods, '-o', 'wide'],
        };
      const replicas = subject.podCount + 1;
      return {
        reason,
        advice: 'Drain with --surge, or add a replica on another node',
        command: scale(subject, replicas),
      };
    }
    case 'misfit':
      return {
        reason: `may fit nowhere else, because ${misfitWords(trouble.misfit)}`,
        advice: `${misfitAdvice(trouble.misfit)}. To see what it asks for`,
        command: ['kubectl', 'describe', ...pods],
      };
    case 'empty-dir':
      return {
        reason: `would lose the data in emptyDir ${pod?.emptyDirs.join(', ')}`,
        advice: 'If that data matters, copy it out first. To see where it is mounted',
        command: ['kubectl', 'describe', ...pods],
      };
    case 'silent-node':
      return {
        reason: 'has a kubelet that sends no heartbeats, and so would not stop its pods',
        advice:
          'If its instance is stopped or terminated, drainward sweep frees its pods. If it still runs, repair the ' +
          'node or stop it with drainward fence. To see its last heartbeat',
        command: ['kubectl', 'describe', 'node', node],
      };
  }
}

function scale({ workload }: RiskContext, replicas: number): Words['command'] {
  const [kind = '', namespace = '', name = ''] = workload.split('/');
  return ['kubectl', 'scale', kind, name, '-n', namespace, `--replicas=${replicas}`];
}

function budgetWords(
  { budget, when, surgeWouldHelp }: Extract<Trouble, { kind: 'budget' }>,
  subject: RiskContext,
): Words {
  const { name, namespace, key, healthy, desired, expected } = budget;
  const object = `poddisruptionbudget/${key}`;
  const describe: Words['command'] = ['kubectl', 'describe', 'pdb', name, '-n', namespace];
  const patch = (spec: object): Words['command'] => [
    'kubectl',
    'patch',
    'pdb',
    name,
    '-n',
    namespace,
    '--type=merge',
    '-p',
    JSON.stringify({ spec }),
  ];
  if (when === 'now') {
    const reason = `allows no eviction now: ${healthy} of its pods are healthy, and it needs ${desired}`;
    if (subject.pod?.isReady)
      return { object, reason, advice: 'Repair the pods that are not Ready. To see the budget', command: describe };
    const command = patch({ unhealthyPodEvictionPolicy: 'AlwaysAllow' });
    return { object, reason, advice: 'Repair its pods, or let those that are not Ready be evicted', command };
  }
  const reason = `can never allow an eviction: it needs ${desired} of ${counted(expected, 'pod')} to be healthy`;
  if (surgeWouldHelp && !budget.forbidsMoving)
    return { object, reason, advice: 'Drain with --surge, or add a replica', command: scale(subject, desired + 1) };
  // An operator keeps such a budget on purpose, as on a database's primary, and would undo any change to it.
  if (!/^(deployment|replicaset|statefulset|pod)\//.test(subject.workload))
    return {
      object,
      reason,
      advice: 'Its operator may move the pod once the node is cordoned. To see the budget',
      command: describe,
    };
  return {
    object,
    reason,
    advice: 'If its owner agrees, let one pod go at a time',
    command: patch({ minAvailable: null, maxUnavailable: 1 }),
  };
}

function wayPast(blocker: Blocker, { node, pod, pods }: RiskContext): Pick<Words, 'advice' | 'command'> {
  const annotate = (advice: string, change: string): Pick<Words, 'advice' | 'command'> => ({
    advice,
    command: ['kubectl', 'annotate', ...pods, change, '--overwrite'],
  });
  switch (blocker.kind) {
    case 'bare-pod':
      return annotate('If the pod may be lost, mark it as safe to evict', `${UPSTREAM.safeToEvict}=true`);
    case 'do-not-disrupt':
      return annotate('If its owner agrees, remove the opt-out', `${UPSTREAM.doNotDisrupt}-`);
    case 'not-safe-to-evict':
      return annotate('If its owner agrees, remove the opt-out', `${UPSTREAM.safeToEvict}-`);
    case 'wait-completed':
      return {
        advice: 'Let it run to its end',
        command: ['kubectl', 'wait', ...pods, '--for=jsonpath={.status.phase}=Succeeded', '--timeout=1h'],
      };
    case 'overlapping-budgets': {
      const names = blocker.budgets.map((key) => key.split('/')[1] ?? key);
      return {
        advice: 'Narrow their selectors, so that each pod has one budget',
        command: ['kubectl', 'edit', 'pdb', ...names, '-n', pod?.namespace ?? ''],
      };
    }
    case 'paused':
      return {
        advice: 'Ask whoever paused drainward. To let it work again',
        command: ['drainward', 'resume', ...(blocker.scope === 'node' ? [`node/${node}`] : [])],
      };
    case 'single-node':
    case 'last-node':
      return { advice: 'Add or uncordon another node. To see the others', command: ['kubectl', 'get', 'nodes'] };
    default:
      return {
        advice: 'To see more',
        command: pod ? ['kubectl', 'describe', ...pods] : ['drainward', 'plan', `node/${node}`],
      };
  }
}
