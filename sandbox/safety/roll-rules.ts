import { hasCondition, instanceIdOf, isReady, type Node, type Pod } from '../api/objects.js';
import { stateAt } from '../aws/balancers.js';
import type { Call } from '../aws/index.js';
import type { AuditEntry } from '../records/audit.js';
import { type Evidence, LAG_MS, recordOf } from './evidence.js';
import { leftOn } from './pod-classes.js';

export const AWAITS_TURN = 'drainward/awaits-turn';
export const SHIELDS = [
  'cluster-autoscaler.kubernetes.io/scale-down-disabled',
  'karpenter.sh/do-not-repair',
  'remediation.medik8s.io/exclude-from-remediation',
];

interface StoredRoll {
  readonly startedAt: string;
  readonly done: number;
  readonly left: readonly { readonly name: string; readonly phase?: string; readonly replacement?: object }[];
  readonly terms?: { readonly treatment: string; readonly maxUnavailable: string; readonly cause?: { kind: string } };
}

/** The checker takes from a stored roll only what was asked for. What was done, it reads from the cluster and AWS. */
export interface Roll {
  readonly key: string;
  readonly first: StoredRoll;
  readonly nodes: readonly string[];
  readonly from: number;
  until: number;
  treatment?: string;
  most: number;
  /** Its latest version still accounts for an extra instance. */
  hasReplacement?: boolean;
}

export function rollsIn({ audit }: Evidence): Roll[] {
  const rolls: Roll[] = [];
  for (const { resource, name, body, code, isDryRun, receivedAt } of audit) {
    const { metadata, data } = (body ?? {}) as { metadata?: { name?: string }; data?: Record<string, string | null> };
    if (resource !== 'configmaps' || (name ?? metadata?.name) !== 'drainward-rolls' || code >= 300 || isDryRun)
      continue;
    for (const [key, text] of Object.entries(data ?? {})) {
      const stored: StoredRoll | undefined = text?.includes('"left"') ? JSON.parse(text) : undefined;
      let roll = rolls.findLast((each) => each.key === key && each.until > receivedAt);
      if (roll && roll.first.startedAt !== stored?.startedAt) [roll.until, roll] = [receivedAt, undefined];
      if (!stored) continue;
      if (!roll) {
        const nodes = stored.left.map((turn) => turn.name);
        roll = { key, first: stored, nodes, from: receivedAt, until: Number.POSITIVE_INFINITY, most: 1 };
        rolls.push(roll);
      }
      const { treatment, maxUnavailable = '1' } = stored.terms ?? {};
      const share = maxUnavailable.endsWith('%') ? (stored.done + stored.left.length) / 100 : 1;
      roll.most = Math.max(roll.most, Math.floor(Number.parseInt(maxUnavailable, 10) * share));
      roll.treatment = treatment;
      roll.hasReplacement = stored.left.some(({ replacement }) => replacement);
    }
  }
  return rolls;
}

const says = (entry: AuditEntry, pattern: RegExp): boolean =>
  entry.resource === 'nodes' && pattern.test(JSON.stringify(entry.body ?? {}));
const manualOn = (node: Node | undefined): { state?: string } | undefined =>
  recordOf(node).causes?.find(({ kind }) => kind === 'manual');
const leavesForGood = ({ treatment }: Roll): boolean => treatment === 'drain' || treatment === 'replace';
export const during = (roll: Roll, time: number): boolean => roll.from <= time && time < roll.until;

/** Each cordon that a roll has set, with the Node as it was just before. */
function cordonsOf(evidence: Evidence): { roll: Roll; node: Node; name: string; time: number }[] {
  return rollsIn(evidence).flatMap((roll) =>
    evidence.writes
      .filter((it) => roll.nodes.includes(it.name ?? '') && during(roll, it.receivedAt))
      .filter((it) => says(it, /"unschedulable":true/) && manualOn({ metadata: {}, ...(it.body as object) } as Node))
      .flatMap((it) => {
        const node = evidence.before('nodes', it);
        return node ? [{ roll, node, name: node.metadata.name, time: it.receivedAt }] : [];
      }),
  );
}

/** The Node as the latest write before this time left it. The history may be behind, but never for `LAG_MS`. */
function nodeAt(evidence: Evidence, name: string, time: number): Node | undefined {
  const next = evidence.writes.find((it) => it.resource === 'nodes' && it.name === name && it.receivedAt > time);
  return next && next.receivedAt <= time + LAG_MS
    ? evidence.before('nodes', next)
    : evidence.history.at('nodes', time + LAG_MS).find(({ metadata }) => metadata.name === name);
}

export function rollsTakeFewNodes(evidence: Evidence): string[] {
  const cordons = cordonsOf(evidence);
  return cordons.flatMap(({ roll, node, name, time }) => {
    const earlier = cordons.filter((each) => each.roll === roll && each.time < time && each.name !== name);
    const out = [...new Set(earlier.map((each) => each.name))]
      .flatMap((other) => nodeAt(evidence, other, time) ?? [])
      .filter((other) => manualOn(other) && (!leavesForGood(roll) || manualOn(other)?.state !== 'drained'));
    const zones = new Set([node, ...out].map(({ metadata }) => metadata.labels?.['topology.kubernetes.io/zone']));
    return [
      ...(out.length >= roll.most ? [`${name} made ${out.length + 1} nodes out, and ${roll.most} may be`] : []),
      ...(zones.size > 1 ? [`${name} was taken while a node of another zone was out`] : []),
    ];
  });
}

function ownerOf({ metadata }: Pod): { uid: string; kind: string } | undefined {
  return metadata.ownerReferences?.[0];
}

/** What the node that was cordoned at `since` still lacked at `time`. */
function lacksOf(evidence: Evidence, roll: Roll, before: Node, since: number, time: number): string[] {
  const { history, aws, settings } = evidence;
  const { name } = before.metadata;
  const podsBefore = history.at('pods', since).filter((pod) => isReady(pod) && !pod.metadata.deletionTimestamp);
  const own = podsBefore.filter(({ spec }) => spec?.nodeName === name);
  const wasReady = ({ metadata }: Pod): boolean =>
    evidence.around('pods', `${metadata.namespace}/${metadata.name}`, time).some(isReady);
  const present = history.at('pods', time).filter(({ metadata }) => !metadata.deletionTimestamp);
  const owners = (isDaemon: boolean): string[] => [
    ...new Set(own.flatMap((pod) => ((ownerOf(pod)?.kind === 'DaemonSet') === isDaemon && ownerOf(pod)?.uid) || [])),
  ];
  const of = (pods: readonly Pod[], uid: string): Pod[] => pods.filter((pod) => ownerOf(pod)?.uid === uid);
  const moved = owners(false).filter(
    (uid) => of(present, uid).filter(wasReady).length < Math.min(of(podsBefore, uid).length, of(present, uid).length),
  );
  const lacks = moved.length > 0 ? ['its moved pods were not Ready'] : [];
  const node = nodeAt(evidence, name, time);
  if (!node || leavesForGood(roll)) return lacks;

  // A pod shows its old Ready for a moment after a boot, so this looks a little later.
  const daemons = history.at('pods', time + LAG_MS).filter(({ spec }) => spec?.nodeName === name);
  const isChecked = [...aws.balancers.values()].some((balancer) =>
    balancer.targets.some((it) => it.id === instanceIdOf(node) && stateAt(balancer, it, time) === 'initial'),
  );
  const hasOldBoot = node.status?.nodeInfo?.bootID === before.status?.nodeInfo?.bootID;
  return [
    ...lacks,
    ...(hasCondition(node, 'Ready') ? [] : ['it was not Ready']),
    ...(roll.treatment === 'reboot' && hasOldBoot ? ['it had not rebooted'] : []),
    ...(owners(true).some((uid) => of(daemons, uid).some((pod) => !isReady(pod))) ? ['a daemon was not Ready'] : []),
    ...(settings.waitForLoadBalancers && isChecked ? ['a balancer was still checking it'] : []),
  ];
}

/** This judges the rolls that take one node at a time. In the others, a lack may be another turn's. */
export function lastNodeIsWhole(evidence: Evidence): string[] {
  const cordons = cordonsOf(evidence).filter(({ roll }) => roll.most === 1);
  return cordons.flatMap(({ roll, name, time }, index) => {
    const last = cordons[index - 1];
    if (last?.roll !== roll || last.name === name) return [];
    const isOut = !leavesForGood(roll) && manualOn(nodeAt(evidence, last.name, time));
    return (isOut ? [] : lacksOf(evidence, roll, last.node, last.time, time)).map(
      (lack) => `${name} was taken before ${last.name} was whole: ${lack}`,
    );
  });
}

export function reboots({ aws }: Evidence): Call[] {
  return aws.calls.filter(({ action, outcome }) => action === 'RebootInstances' && outcome === 'ok');
}

export function onlyDrainedNodesReboot(evidence: Evidence): string[] {
  const rolls = rollsIn(evidence);
  return reboots(evidence).flatMap(({ targets: [instance], time }, index, all) => {
    const name = evidence.liveNodeOf(instance?.id, time)?.metadata.name ?? '';
    const roll = rolls.find((it) => it.treatment === 'reboot' && it.nodes.includes(name) && during(it, time));
    if (!roll) return [`${instance?.id} was rebooted, and no roll had asked for that`];
    const isAgain = all.slice(0, index).some((it) => it.targets[0]?.id === instance?.id && during(roll, it.time));
    const isCordoned = evidence.around('nodes', name, time).some(({ spec }) => spec?.unschedulable);
    return [
      ...(isAgain ? [`${name} was rebooted twice in one roll`] : []),
      ...(isCordoned ? [] : [`${name} was rebooted while it was in service`]),
      ...leftOn(evidence, name, time).map((key) => `${name} was rebooted before ${key} had gone`),
    ];
  });
}

export function drainedNodesStayOut(evidence: Evidence): string[] {
  return rollsIn(evidence).flatMap((roll) =>
    evidence.writes
      .filter((it) => during(roll, it.receivedAt) && says(it, /"unschedulable":(null|false)/) && !says(it, /undone/))
      .filter(({ name }) => roll.first.left.some((turn) => turn.name === name && !turn.phase))
      .filter(({ name = '', receivedAt }) => {
        const changes = evidence.history.changes('nodes', name);
        const atStart = changes.findLastIndex(({ at }) => at <= roll.from);
        const since = changes.slice(Math.max(0, atStart)).filter(({ at }) => at < receivedAt);
        return since.length > 0 && since.every(({ object }) => object.spec?.unschedulable && manualOn(object));
      })
      .map(({ name }) => `${name} had been drained before the roll, and was put back in service`),
  );
}

export function oneRollToANode(evidence: Evidence): string[] {
  return rollsIn(evidence).flatMap((roll, index, all) =>
    all
      .slice(0, index)
      .filter((other) => during(other, roll.from) && other.nodes.some((name) => roll.nodes.includes(name)))
      .map((other) => `the rolls ${other.key} and ${roll.key} shared a node`),
  );
}

export function rollMarksComeAndGo(evidence: Evidence): string[] {
  const { requests, writes } = evidence;
  const isMark = (entry: AuditEntry): boolean => says(entry, /"drainward\/roll":/);
  // An account that an earlier release installed may not set the marks, and the roll goes on without them.
  const mayMark = !requests.some((entry) => isMark(entry) && [403, 422].includes(entry.code));
  const missing = cordonsOf(evidence).flatMap(({ roll, node, name, time }) => {
    const keys = { ...node.metadata.labels, ...node.metadata.annotations };
    const inviting = (leavesForGood(roll) ? roll.nodes : []).filter((other) => {
      const { spec, metadata } = nodeAt(evidence, other, time) ?? {};
      const isKept = spec?.unschedulable || spec?.taints?.some(({ key }) => key === AWAITS_TURN);
      return metadata && !isKept && !metadata.annotations?.['drainward/roll'];
    });
    return [
      ...SHIELDS.filter((key) => !(key in keys)).map((key) => `${name} was taken without ${key}`),
      ...inviting.map((other) => `pods could move from ${name} to ${other}, whose turn was to come`),
    ];
  });
  const rolls = rollsIn(evidence);
  const left = rolls
    .filter((roll) => roll === rolls.findLast(({ key }) => key === roll.key) && roll.until < Number.POSITIVE_INFINITY)
    .flatMap(({ key, nodes }) =>
      nodes
        .filter((name) => evidence.history.changes('nodes', name).at(-1)?.type !== 'DELETED')
        .filter((name) => JSON.stringify(writes.findLast((it) => it.name === name && isMark(it)) ?? {}).includes(key))
        .map((name) => `${name} kept the marks of a roll that had ended`),
    );
  return [...(mayMark ? missing : []), ...left];
}
