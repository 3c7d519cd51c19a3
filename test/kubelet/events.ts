import { hasCondition, isFinished } from '../../sandbox/api/objects.js';

/** What a container or a CSI plugin can see for itself. The simulator's journal has more, which a real kubelet does not tell. */
const SEEN_ON_THE_NODE = /^(started|prestop|unstaged|(sidecar-)?(sigterm|stopped|killed))$/;

/** By resource, the names of what changed between two versions of an object. `now` is missing once it has gone. */
const CHANGES = {
  pods: (was, now) => [
    !was.metadata.deletionTimestamp && now?.metadata.deletionTimestamp && 'deleted',
    now && !isFinished(was) && isFinished(now) && now.status.phase,
    now && !hasCondition(was, 'Ready') && hasCondition(now, 'Ready') && 'ready',
    now && !now.metadata.deletionTimestamp && hasCondition(was, 'Ready') && !hasCondition(now, 'Ready') && 'unready',
    !now && 'gone',
  ],
  nodes: (was, now) => [
    !was.spec.unschedulable && now.spec.unschedulable && 'node cordoned',
    was.spec.unschedulable && !now.spec.unschedulable && 'node uncordoned',
    was.status.nodeInfo.bootID !== now.status.nodeInfo.bootID && 'node has a new boot id',
    hasCondition(was, 'Ready') && !hasCondition(now, 'Ready') && 'node unready',
    was.status.volumesInUse?.length && !now.status.volumesInUse?.length && 'volume not in use',
  ],
  volumeattachments: (_, now) => [!now && 'volume detached'],
};

/** A scenario's pods are named after their node. The only other pod there is the CSI plugin. */
const shortName = (key, node) => (key.startsWith(`default/${node}-`) ? key.slice(`default/${node}-`.length) : 'plugin');

/** What has happened to a node, its pods and its volume, in the same words for both kinds of kubelet. */
export function eventsOn(node, journal, history) {
  const events = journal
    .filter((entry) => entry.node === node && SEEN_ON_THE_NODE.test(entry.event))
    .map(({ pod, event, at }) => ({ name: `${pod ? shortName(pod, node) : 'volume'} ${event}`, at }));
  for (const [resource, changesOf] of Object.entries(CHANGES)) {
    const latest = new Map();
    for (const { type, key, object, at } of history.changes(resource)) {
      if ((resource === 'nodes' ? key : object.spec.nodeName) !== node) continue;
      const subject = resource === 'pods' ? `${shortName(key, node)} ` : '';
      const changes = changesOf(latest.get(key) ?? object, type === 'DELETED' ? undefined : object);
      for (const change of changes.filter(Boolean)) events.push({ name: subject + change, at });
      latest.set(key, object);
    }
  }
  return events;
}
