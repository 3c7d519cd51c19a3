import { hasCondition, instanceIdOf, type Node } from '../api/objects.js';
import { cordonsIn } from './calendar-rules.js';
import { type Evidence, LAG_MS, recordOf } from './evidence.js';
import { reboots, rollsIn } from './roll-rules.js';

function isFaulty({ settings: { repair = [] } }: Evidence, node: Node): boolean {
  return repair.some(({ condition, status }) => hasCondition(node, condition, status));
}

/** When each repair began: at its roll, if it has one, and otherwise at its cordon. */
function repairsIn(evidence: Evidence): { name: string; time: number }[] {
  const rolled = rollsIn(evidence).filter(({ first }) => first.terms?.cause?.kind === 'unhealthy');
  const drained = cordonsIn(evidence).filter(
    ({ causes, before }) =>
      causes.length > 0 &&
      causes.every(({ kind }) => kind === 'unhealthy') &&
      !before?.metadata.annotations?.['drainward/roll']?.includes('isForCause'),
  );
  return [
    ...rolled.map(({ nodes: [name = ''], from }) => ({ name, time: from })),
    ...drained.map(({ entry: { name = '', receivedAt } }) => ({ name, time: receivedAt })),
  ];
}

/** The moments just before a write at which its decision may have looked. */
function momentsBefore(evidence: Evidence, time: number): number[] {
  const from = time - LAG_MS - (evidence.settings.lostTimeMs ?? 0);
  const changes = evidence.history.changes('nodes').filter(({ at }) => at > from && at <= time + LAG_MS);
  return [from, ...changes.map(({ at }) => at)];
}

function isStorm(evidence: Evidence, time: number): boolean {
  const workers = evidence.history
    .at('nodes', time)
    .filter(({ metadata }) => 'node-role.kubernetes.io/worker' in (metadata.labels ?? {}));
  const zoneOf = ({ metadata }: Node): string | undefined => metadata.labels?.['topology.kubernetes.io/zone'];
  const faulty = workers.filter((node) => isFaulty(evidence, node));
  const inZoneOf = (nodes: Node[], node: Node): number => nodes.filter((each) => zoneOf(each) === zoneOf(node)).length;
  const isZoneOut = faulty.some((node) => 2 * inZoneOf(faulty, node) > inZoneOf(workers, node));
  return faulty.length > 1 && (5 * faulty.length > workers.length || isZoneOut);
}

export function stormsAreLeftAlone(evidence: Evidence): string[] {
  return repairsIn(evidence)
    .filter(({ time }) => {
      const moments = momentsBefore(evidence, time).filter((each) => evidence.history.at('nodes', each).length > 0);
      return moments.every((each) => isStorm(evidence, each));
    })
    .map(({ name }) => `${name} was taken for repair during a storm`);
}

export function repairsNeedAFault(evidence: Evidence): string[] {
  return repairsIn(evidence).flatMap(({ name, time }) => {
    const versions = momentsBefore(evidence, time).flatMap((each) => evidence.around('nodes', name, each).slice(0, 1));
    const isKeptOff = ({ metadata: { annotations = {}, labels = {} } }: Node): boolean =>
      annotations['karpenter.sh/do-not-repair'] === 'true' ||
      'remediation.medik8s.io/exclude-from-remediation' in labels;
    if (!versions.some((node) => isFaulty(evidence, node))) return `${name} was taken for repair with no fault`;
    return versions.every(isKeptOff) ? `${name} was taken for repair, though it was to be left alone` : [];
  });
}

/** No scenario lasts a day. So a node gets one reboot at most, and one drain after that, and none after an `undo`. */
export function repairsDoNotLoop(evidence: Evidence): string[] {
  const repairs = repairsIn(evidence);
  return [...new Set(repairs.map(({ name }) => name))].flatMap((name) => {
    const changes = evidence.history.changes('nodes', name);
    const instanceId = changes[0] && instanceIdOf(changes[0].object);
    const boots = reboots(evidence).filter(({ targets }) => targets[0]?.id === instanceId).length;
    const cordons = cordonsIn(evidence).filter(({ entry, causes }) => entry.name === name && causes[0]?.repair);
    const isAfterUndo = cordons.some(({ before, causes }) =>
      recordOf(before).causes?.some(
        ({ state, repair }) => state === 'undone' && repair?.condition === causes[0]?.repair?.condition,
      ),
    );
    const conditions = new Set(cordons.map(({ causes }) => causes[0]?.repair?.condition)).size;
    return boots > 1 || cordons.length > boots + conditions || isAfterUndo
      ? `${name} was drained ${cordons.length} times and rebooted ${boots} times for its faults`
      : [];
  });
}

export function drainConditionsAreTrue(evidence: Evidence): string[] {
  return evidence.writes.flatMap((entry) => {
    const { status } = (entry.body ?? {}) as { status?: { conditions?: { type: string; status?: string }[] } };
    if (entry.resource !== 'nodes' || entry.verb !== 'patch' || !status?.conditions) return [];
    const before = evidence.before('nodes', entry);
    const states = recordOf(before).causes?.map(({ state }) => state) ?? [];
    return status.conditions.flatMap(({ type, status: value }) => {
      if (type !== 'DrainInProgress' && type !== 'Drained') return `${entry.name} had its condition ${type} changed`;
      const isTrue = before?.spec?.unschedulable && states.includes(type === 'Drained' ? 'drained' : 'open');
      return value === 'True' && !isTrue ? `${entry.name} was given the condition ${type}, which was not so` : [];
    });
  });
}
