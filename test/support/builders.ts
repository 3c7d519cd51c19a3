import { readFileSync } from 'node:fs';
import { parseConfig } from '../../shared/config/schema.js';
import { readNode } from '../../shared/kubernetes/read.js';
import { readPod } from '../../shared/kubernetes/read-pod.js';
import { preview } from '../../shared/preview/pure/preview.js';

export const NOW = Date.parse('2027-01-04T08:00:00Z');
export const seconds = (count) => NOW + count * 1000;

const identity = (name) => ({ name, uid: `uid-${name}`, version: '1', createdAt: seconds(-86_400) });

export function aNode(name = 'a', changes = {}) {
  return { ...readNode({}), ...identity(name), instanceId: `i-${name}`, zone: 'us-east-1a', isReady: true, ...changes };
}

export function aPod(name, changes = {}) {
  const owner = { kind: 'ReplicaSet', name, uid: `owner-${name}` };
  const running = { phase: 'Running', isReady: true, startedAt: seconds(-3600), labels: { app: name } };
  return {
    ...readPod({}),
    ...identity(name),
    namespace: 'shop',
    key: `shop/${name}`,
    node: 'a',
    owner,
    ...running,
    ...changes,
  };
}

export function aBudget(app, changes = {}) {
  const status = { allowed: 0, healthy: 1, desired: 1, expected: 1, isStale: false, letsUnreadyGo: false };
  return {
    ...identity(app),
    namespace: 'shop',
    key: `shop/${app}`,
    selector: { matchLabels: { app } },
    ...status,
    ...changes,
  };
}

export function aMachine(changes = {}) {
  const finalizers = ['machine.machine.openshift.io'];
  return {
    ...identity('m'),
    kind: 'openshift',
    skipAnnotations: {},
    namespace: 'api',
    instanceId: 'i-a',
    deletedAt: seconds(-3600),
    finalizers,
    preDrainHooks: [],
    preTerminateHooks: [],
    ...changes,
  };
}

export function aCause(kind, changes = {}) {
  return { kind, occurrence: '1', state: 'open', since: seconds(-10), ...changes };
}

export function anInstance(id, state = 'running', changes = {}) {
  return { id, state, launchedAt: seconds(-90_000), clusters: ['prod'], tagKeys: [], ...changes };
}

/** Node `a`, cordoned ten seconds ago for its causes, in a cluster with room to spare. */
export function aSnapshot({
  causes = [aCause('manual')],
  pods = [],
  budgets = [],
  attachments = [],
  attempts = [],
  config = {},
  node = {},
  ...rest
} = {}) {
  const cordon = { at: seconds(-10), ours: true, excludedAt: seconds(-10) };
  const subject = aNode('a', { isCordoned: true, record: { version: 1, uid: 'uid-a', causes, cordon }, ...node });
  return {
    now: NOW,
    config: parseConfig(config),
    profile: { flavour: 'kubernetes', isManaged: false, mode: 'enforce', clusterName: 'prod' },
    nodes: [subject, aNode('b'), aNode('c')],
    localServices: [],
    instanceId: 'i-a',
    node: subject,
    contents: {
      pods,
      budgets,
      attachments,
      volumesByClaim: new Map(),
      attempts: new Map(attempts),
      asksBudgets: false,
      workloads: new Map(),
      surgeAttempts: new Map(),
    },
    incoming: [],
    ...rest,
  };
}

/** What happens to each pod once the writes to the Node are done: an action's kind, a blocker's, or nothing. */
export function fates(snapshot) {
  const { actions, blockers } = preview(snapshot).decision;
  return Object.fromEntries([
    ...blockers
      .filter(({ object }) => object.startsWith('pod/'))
      .map(({ object, kind }) => [object.split('/')[2], kind]),
    ...actions.filter(({ pod }) => pod).map(({ pod, kind }) => [pod.name, kind]),
  ]);
}

/** From the one place that words them, where the compiler insists on each. */
export const BLOCKER_KINDS = [
  ...readFileSync(new URL('../../shared/text/blockers.ts', import.meta.url), 'utf8').matchAll(/case '([\w-]+)':/g),
].map(([, kind]) => kind);

/** A Spot warning with this many of its 120 seconds left. */
export function aWarning(left) {
  return aCause('spot', { since: seconds(left - 120), deadline: seconds(left) });
}
