import { dirsAtRisk, workloadOf } from '../../decide/facts/pods.js';
import type { Pod } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { Finding } from '../../model/finding.js';
import type { InstanceState } from '../../model/instance.js';
import type { Study } from '../../model/workloads.js';
import { counted, isoTime } from '../../printable.js';
import { blockerWords } from '../../text/blockers.js';
import { addReplicas, diagnose } from '../../text/budgets.js';
import { sectionFor } from '../../text/manual.js';
import { fixLocally, look, spelledOut, type Words } from '../../text/remedy.js';
import { explainOutage } from '../../text/surge.js';
import type { Stall } from './fit/index.js';
import { misfitAdvice, misfitWords, stallWords } from './fit-words.js';
import { type DrainRisk, severityOf, type Trouble, workloadOfRisk } from './risks.js';

/** What `check` has read for its remedies alone. */
export interface Background {
  studyOf(namespace: string): Study;
  /** By node, the instances that EC2 says are stopped or terminated. */
  readonly downInstances: ReadonlyMap<string, InstanceState>;
}

interface Subject {
  readonly workload: string;
  readonly node: string;
  readonly pod?: Pod;
  /** These are the pods, written as kubectl's arguments. */
  readonly pods: readonly string[];
}

/** Merges the problems of one kind in one workload into a single finding. */
export function explainRisks(risks: readonly DrainRisk[], snapshot: Snapshot, background: Background): Finding[] {
  const [first] = risks;
  if (!first) return [];
  const { trouble, node, pod } = first;
  const workload = workloadOfRisk(first);
  const all = risks.flatMap((risk) => risk.pod ?? []);
  const pods = ['pod', ...all.map(({ name }) => name), '-n', pod?.namespace ?? ''];
  const [reason, ...parts] = wordsFor(trouble, { workload, node, pod, pods }, background);
  // Each finding ends with one command, and `check` never suggests an override.
  const steps = parts.filter((part) => typeof part !== 'string' && part.role !== 'override');
  const more = pod
    ? look('To see more', 'kubectl', 'describe', ...pods)
    : look('To see more', 'drainward', 'plan', `node/${node}`);
  const sentences = parts.filter((part) => typeof part === 'string');
  const { remedy, command = '' } = spelledOut([...sentences, steps[0] ?? more], snapshot.config.reach);
  const kind = kindOf(trouble);
  return [
    {
      kind,
      severity: severityOf(first),
      workload,
      object: objectOf(trouble) ?? workload,
      reason,
      remedy,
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

function objectOf(trouble: Trouble): string | undefined {
  if (trouble.kind === 'blocker') return trouble.blocker.object;
  const budget = trouble.kind === 'budget' ? trouble.budget : trouble.kind === 'stall' && trouble.stall.budget;
  return budget ? `poddisruptionbudget/${budget.key}` : undefined;
}

/** The blocker that the drain would be left with. */
export function stallKind({ budget }: Stall): 'budget' | 'replacement-stuck' {
  return budget ? 'budget' : 'replacement-stuck';
}

export function explainStall(stall: Stall): Words {
  const { pod, budget, cause } = stall;
  const { name, namespace } = cause?.pod ?? pod;
  return [
    `${budget ? 'would run out of room' : 'would wait for its surge for ever'}, because ${stallWords(stall)}`,
    `${cause ? misfitAdvice(cause) : 'Give the budget room for the pods that nothing replaces'}.`,
    look('To see what the pod asks for', 'kubectl', 'get', 'pod', name, '-n', namespace, '-o', 'yaml'),
  ];
}

function wordsFor(trouble: Trouble, subject: Subject, { studyOf, downInstances }: Background): Words {
  const { workload, node, pod, pods } = subject;
  const study = studyOf(pod?.namespace ?? '');
  switch (trouble.kind) {
    case 'blocker':
      return blockerWords(trouble.blocker, { snapshot: {}, target: `node/${node}`, objects: pod && pods });
    case 'budget': {
      const { budget, when, surgeWouldHelp } = trouble;
      const { healthy, desired, expected, failure } = budget;
      const reasons = {
        now: `allows no eviction now: ${healthy} of its pods are healthy, and it needs ${desired}`,
        always: `can never allow an eviction: it needs ${desired} of ${counted(expected, 'pod')} to be healthy`,
      };
      const reason = failure ? `allows no eviction, because Kubernetes cannot work it out: ${failure}` : reasons[when];
      return [reason, ...(pod ? diagnose(pod, budget, study, surgeWouldHelp).remedy : [])];
    }
    case 'stall':
      return explainStall(trouble.stall);
    case 'outage': {
      const { whyNot, services } = explainOutage(trouble.outage);
      const clients = services ? `, and so would ${services.join(' and ')}` : '';
      const reason = `would be left with no Ready pod${clients}${whyNot ? `, even with --surge: ${whyNot}` : ''}`;
      if (!whyNot && pod && workloadOf(pod) === workload)
        return [reason, ...addReplicas(workload, study.scales?.get(workload), 1, true)];
      const advice = whyNot ? 'Choose a time for its outage.' : 'Drain with --surge.';
      return [reason, advice, look('To see the pods', 'kubectl', 'get', ...pods, '-o', 'wide')];
    }
    case 'misfit':
      return [
        `may fit nowhere else, because ${misfitWords(trouble.misfit)}`,
        `${misfitAdvice(trouble.misfit)}.`,
        look('To see what it asks for', 'kubectl', 'describe', ...pods),
      ];
    case 'empty-dir':
      return [
        `would lose the data in emptyDir ${pod && dirsAtRisk(pod).join(', ')}`,
        'If that data matters, copy it out first.',
        look('To see where it is mounted', 'kubectl', 'describe', ...pods),
      ];
    case 'last-try':
      return [
        'would fail, because an eviction would use up the last try that it has',
        'Let it finish first.',
        look(
          'To wait for that',
          'kubectl',
          'wait',
          ...pods,
          '--for=jsonpath={.status.phase}=Succeeded',
          '--timeout=1h',
        ),
      ];
    case 'silent-node': {
      const state = downInstances.get(node);
      if (state)
        return [
          `has an instance that is ${state}, so its pods cannot be drained`,
          fixLocally('Free them instead', 'sweep'),
        ];
      return [
        'has a kubelet that sends no heartbeats, and so would not stop its pods',
        'If its instance is stopped or terminated, drainward sweep frees its pods. If it still runs, repair the node or stop it with drainward fence.',
        look('To see its last heartbeat', 'kubectl', 'describe', 'node', node),
      ];
    }
  }
}
