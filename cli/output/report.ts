import { PLAIN_REACH, type Reach } from '../../shared/config/schema.js';
import type { Explained } from '../../shared/model/blocker.js';
import type { CalendarStatus } from '../../shared/model/calendar.js';
import type { Check } from '../../shared/model/check.js';
import { type Finding, isFinding } from '../../shared/model/finding.js';
import type { Plan, PlannedRung } from '../../shared/model/plan.js';
import type { Report } from '../../shared/model/report.js';
import type { Result } from '../../shared/model/result.js';
import type { Status, SubjectStatus } from '../../shared/model/status.js';
import { misfitWords } from '../../shared/preview/pure/fit-words.js';
import { counted, printable } from '../../shared/printable.js';
import { askedBy } from '../../shared/text/accounts.js';
import { sectionFor } from '../../shared/text/manual.js';
import { fix, fixLocally, type Remedy, spelledOut } from '../../shared/text/remedy.js';
import { headline } from '../../shared/text/results.js';
import { outageSentence } from '../../shared/text/surge.js';
import { accountLines, historyLines, type Line } from './account.js';
import { clusterLines } from './clusters.js';
import type { Style } from './display.js';
import { orderLines, rollLines } from './pool.js';

const MOST_NODES = 3;

const STAYS = {
  daemonset: 'DaemonSet pod',
  mirror: 'mirror pod',
  finished: 'finished',
  skipped: 'asks to be skipped',
  returned: 'a replacement that landed here, and is not evicted again',
  needed: 'serves the mounts of a pod that stays',
};

export function renderReport(report: Report, style: Style, reach: Reach = PLAIN_REACH): string[] {
  const { results = [], plans = [], status, checks = [], findings = [], notes = [], problems = [], changes } = report;
  const isIdleSweep =
    report.findings && [results, findings, notes, problems, changes ?? []].every(({ length }) => length === 0);
  const isSaid = ({ kind, object }: Explained): boolean =>
    results.some((result) => result.notes.some((note) => note.kind === kind && note.object === object));
  const lines: Line[] = [
    ...(report.roll && results.length === 0
      ? [...orderLines(report.roll), ...findingLines({ blockers: report.roll.blockers, notes: [] })]
      : []),
    ...(report.clusters ? clusterLines(report.clusters) : []),
    ...results.flatMap(resultLines),
    ...plans.flatMap(planLines),
    ...(status ? statusLines(status, reach) : []),
    ...(report.history ? historyLines(report.history) : []),
    ...checks.flatMap(checkLines),
    ...findings.flatMap((finding, index) =>
      isFinding(finding)
        ? checkFindingLines(finding, findings[index - 1])
        : isSaid(finding)
          ? []
          : blockerLines(finding, 'note'),
    ),
    ...notes,
    ...problems.map((problem): Line => [`problem: ${problem}`, 'red']),
    ...(isIdleSweep ? ['Nothing to do.'] : []),
  ];
  return lines.map((line) => (typeof line === 'string' ? printable(line) : style[line[1]](printable(line[0]))));
}

function blockerLines({ kind, object, reason, remedy, since, givesWayAt }: Explained, label: string): Line[] {
  const until = givesWayAt ? `; gives way at ${givesWayAt}` : '';
  const when = label === 'blocked' ? ` (since ${since}${until})` : until;
  return [
    [`  ${label}: ${object} ${reason}${when}`, label === 'refused' ? 'red' : 'yellow'],
    ...remedy.split(' ; ').map((part): Line => [`    ${part}`, 'dim']),
    [`    See ${sectionFor(kind)}`, 'dim'],
  ];
}

function checkFindingLines(finding: Finding, previous: Finding | Explained | undefined): Line[] {
  const { kind, workload, severity, object, reason, remedy, command, pods, nodes } = finding;
  const isNew = !previous || !isFinding(previous) || previous.workload !== workload;
  const where = `${nodes.slice(0, MOST_NODES).join(', ')}${nodes.length > MOST_NODES ? ` and ${nodes.length - MOST_NODES} more` : ''}`;
  return [
    ...(isNew ? [[workload, 'bold'] as const] : []),
    [`  ${severity}: ${object} ${reason}`, severity === 'blocks' ? 'red' : 'yellow'],
    ...(pods.length > 0 ? [[`    ${counted(pods.length, 'pod')} on ${where}`, 'dim'] as const] : []),
    `    ${remedy.slice(0, -command.length - 1)}`,
    `      ${command}`,
    [`    See ${sectionFor(kind)}`, 'dim'],
  ];
}

function findingLines({ blockers, notes }: Pick<Result, 'blockers' | 'notes'>, label = 'blocked'): Line[] {
  return [
    ...blockers.flatMap((blocker) => blockerLines(blocker, label)),
    ...notes.flatMap((note) => blockerLines(note, 'note')),
  ];
}

function resultLines(result: Result): Line[] {
  const { outcome } = result;
  const tone = ['failed', 'refused', 'undone'].includes(outcome) ? 'red' : outcome === 'blocked' ? 'yellow' : 'green';
  return [
    [headline(result), tone],
    ...findingLines(result, outcome === 'refused' ? 'refused' : 'blocked'),
    ...(result.wouldHave ?? []).map((sentence) => `  ${sentence}`),
    ...(result.account ? accountLines(result.account) : []),
  ];
}

function planLines(plan: Plan): Line[] {
  const { target, instanceId, refusal, tiers, staying, losses, misfits } = plan;
  const title: Line = [`Plan for ${target}${instanceId ? ` (${instanceId})` : ''}`, 'bold'];
  if (refusal) return [title, ...blockerLines(refusal, 'refused')];
  // With --remote, the plan may come from an older release, whose plans have no `outages`.
  const outages = plan.outages?.map((outage): Line => [`  outage: ${outageSentence(outage)}`, 'red']) ?? [];
  if (plan.rungs) return [title, ...plan.rungs.flatMap(rungLines), ...outages, ...findingLines(plan, 'would wait')];
  const section = (heading: string, items: string[]): Line[] =>
    items.length > 0 ? [`  ${heading}`, ...items.map((item) => `       ${item}`)] : [];
  return [
    title,
    '  1. Cordon the node, and take it out of the external load balancers',
    ...tiers.flatMap(({ name, pods }, index) =>
      section(
        `${index + 2}. ${name}: ${counted(pods.length, 'pod')}`,
        pods.map(({ pod, action, graceSeconds }) => `${action.padEnd(8)} ${pod} (${graceSeconds}s of grace)`),
      ),
    ),
    `  ${tiers.length + 2}. Wait for their volumes to detach`,
    ...section(
      'Stays:',
      staying.map(({ pod, why }) => `${pod}: ${STAYS[why]}`),
    ),
    ...section(
      'Would be lost:',
      losses.map(({ pod, what }) => `${pod}: ${what}`),
    ),
    ...section(
      'May not fit on the remaining nodes (an estimate):',
      misfits.map((misfit) => `${misfit.pod}: ${misfitWords(misfit)}`),
    ),
    ...(plan.doubts ?? []).map((doubt) => `  ${doubt}`),
    ...outages,
    ...findingLines(plan, 'would wait'),
  ];
}

function rungLines({ rung, what, isDone, at, costs, blockers }: PlannedRung): Line[] {
  const when = at ? `by ${at}` : 'once the blockers clear';
  if (isDone) return [`  Step ${rung}, ${what}: done`];
  return [
    `  Step ${rung}, ${what}: ${when}${rung === 3 ? ', if the controller has not finished' : ''}`,
    ...costs.map((cost) => `       ${cost}`),
    ...blockers.flatMap((blocker) => blockerLines(blocker, 'would wait')),
  ];
}

function statusLines({ cluster, subjects, rolls = [], calendar }: Status, reach: Reach): Line[] {
  const { clusterName, flavour, isManaged, mode, pausedSince, pausedBy, mcoAffinity, mcoProblem } = cluster;
  const warning = (...parts: Remedy): Line => [`  ${spelledOut(parts, reach).remedy}`, 'yellow'];
  return [
    [`Cluster${clusterName ? ` ${clusterName}` : ''}: ${flavour}${isManaged ? ', managed' : ''}, mode ${mode}`, 'bold'],
    ...(pausedSince
      ? [
          warning(
            `paused since ${pausedSince}${askedBy(pausedBy)}.`,
            fix('To let drainward work again', 'drainward', 'resume'),
          ),
        ]
      : []),
    ...(mcoAffinity === 'missing'
      ? [
          warning(
            'The MCO affinity is missing, so the MCO counts deleting Machines.',
            fixLocally('To add it', 'install'),
          ),
        ]
      : []),
    ...(mcoProblem ? [[`  ${mcoProblem}`, 'yellow'] as const] : []),
    ...(calendar ? calendarLines(calendar) : []),
    ...rolls.flatMap((roll) => rollLines(roll, findingLines({ blockers: roll.blockers, notes: [] }))),
    ...subjects.flatMap((subject) => subjectLines(subject, reach)),
    ...(subjects.length + rolls.length === 0 ? ['drainward has no work under way.'] : []),
  ];
}

function calendarLines({ isOpen, opensAt, closesAt, windows, freezes }: CalendarStatus): Line[] {
  if (windows.length + freezes.length === 0) return [];
  return [
    `  The calendar is ${isOpen ? `open${closesAt ? ` until ${closesAt}` : ''}` : `closed until ${opensAt}`}.`,
    ...freezes.map(
      ({ from, until, ...asker }): Line => [`  frozen from ${from} until ${until}${askedBy(asker)}`, 'yellow'],
    ),
  ];
}

function subjectLines(subject: SubjectStatus, reach: Reach): Line[] {
  const { target, instanceId, isCordoned, isExcluded, pausedSince, pausedBy, causes, machine } = subject;
  const marks = [
    instanceId,
    isCordoned && 'cordoned',
    pausedSince && `paused since ${pausedSince}${askedBy(pausedBy)}`,
  ].filter(Boolean);
  const next = machine?.next;
  return [
    [`${target}${marks.length > 0 ? ` (${marks.join(', ')})` : ''}`, 'bold'],
    ...causes.map(
      ({ kind, state, since, beginsAt, deadline, ...asker }) =>
        `  ${kind}: ${state}, since ${since}${beginsAt ? `, begins ${beginsAt}` : ''}${deadline ? `, deadline ${deadline}` : ''}${askedBy(asker)}`,
    ),
    ...(causes.length === 0 && !machine
      ? [`  ${isCordoned ? '' : 'in service, and '}drainward has no work on it`]
      : []),
    ...(isExcluded && !isCordoned && causes.length === 0
      ? [
          `  ${spelledOut(['It is still out of its load balancers.', fix('To put it back in them', 'drainward', 'undo', target)], reach).remedy}`,
        ]
      : []),
    ...(machine
      ? [
          `  ${machine.machineKind === 'karpenter' ? 'nodeclaim' : 'machine'}/${machine.name}: deleting since ${machine.deletingSince}, ${machine.isStuck ? 'stuck' : 'not stuck yet'}${machine.hasOurHook ? ", held by drainward's hook" : ''}${machine.isIgnoredByMco ? ', ignored by the MCO' : ''}`,
          `    why: ${machine.why}`,
          `    next: ${next ? `step ${next.rung}, ${next.what}, ${next.at ? `at ${next.at}` : 'once the blockers clear'}` : 'nothing that drainward will do'}`,
        ]
      : []),
    ...findingLines(subject),
  ];
}

function checkLines({ name, status, detail, remedy }: Check): Line[] {
  const tone = ({ ok: 'green', warning: 'yellow', failed: 'red', skipped: 'dim' } as const)[status];
  // Programs match on the name in the JSON, so it stays, and people get the word that the manual uses.
  const label = name === 'brake' ? 'pause' : name;
  return [[`${status.padEnd(8)}${label}: ${detail}`, tone], ...(remedy ? [`        ${remedy}`] : [])];
}
