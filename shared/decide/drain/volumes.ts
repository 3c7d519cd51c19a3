import type { Attachment, Pod } from '../../model/cluster.js';
import { withFreshProof } from '../facts/instances.js';
import { isSilent } from '../facts/nodes.js';
import { presentPods } from '../facts/pod-groups.js';
import { isFinished } from '../facts/pods.js';
import { isFreed } from './free.js';
import type { StageInput, StageResult } from './stage.js';

/** Waits for the volumes of the pods that have left. */
export function detachVolumes(input: StageInput): StageResult {
  const { wedged, staying } = input.pods;
  return awaitDetach(input, [...wedged, ...staying.map(({ pod }) => pod)], input.options.deadline);
}

/**
 * Waits for the volumes of a dead instance. A deadline does not shorten this wait, because the instance is down
 * already.
 */
export function detachFreedVolumes(input: StageInput): StageResult {
  const { snapshot, node, contents } = input;
  const waiting = awaitDetach(
    input,
    presentPods(contents).filter((pod) => !isFreed(pod, input)),
  );
  // Before Kubernetes 1.26, a volume is not detached while the Node's status says that it is mounted, so that status is
  // cleared. The volume of a pod that stays is still kept attached.
  const mustClear =
    !waiting.isDone && snapshot.profile.ignoresOutOfService && node.mountCount > 0 && !snapshot.mountsRefusal;
  if (!mustClear) return waiting;
  return { ...waiting, actions: withFreshProof(snapshot, { actions: [{ kind: 'clear-mounts', node }] }).actions };
}

/**
 * Whether the Node still lists a volume of a pod that has gone as in use. A pod's object goes before its volume is
 * unstaged. The Node names volumes by their handles, which only the PersistentVolumes explain, so they are counted.
 */
export function isUnmounting(input: StageInput): { readonly isSo: boolean; readonly unread: readonly string[] } {
  const { node, contents } = input;
  if (node.mountCount === 0 || isSilent(node)) return { isSo: false, unread: [] };
  const { keepers, unread, unused } = attachmentUse(input, presentPods(contents));
  // `kubectl safe-drain` may have no right to list the attachments.
  const kept =
    contents.attachments.length > 0
      ? contents.attachments.length - unused.length
      : new Set(keepers.flatMap(({ claims, ownDisk }) => (ownDisk ? [...claims, ownDisk] : claims))).size;
  return { isSo: node.mountCount > kept, unread };
}

interface AttachmentUse {
  /** The pods that keep volumes. */
  readonly keepers: readonly Pod[];
  /** Their claims whose volumes are not known yet. */
  readonly unread: readonly string[];
  readonly unused: readonly Attachment[];
}

function attachmentUse({ contents }: StageInput, remaining: readonly Pod[]): AttachmentUse {
  const { attachments, volumesByClaim } = contents;
  const keepers = remaining.filter((pod) => pod.hasVolumes && !isFinished(pod));
  const claims = attachments.length > 0 ? keepers.flatMap((pod) => pod.claims) : [];
  const kept = new Set(claims.map((claim) => volumesByClaim.get(claim)));
  return {
    keepers,
    unread: claims.filter((claim) => !volumesByClaim.has(claim)),
    unused: attachments.filter(({ volume }) => (volume ? !kept.has(volume) : keepers.length === 0)),
  };
}

/** Waits for every attachment that none of the `remaining` pods uses. */
function awaitDetach(input: StageInput, remaining: readonly Pod[], deadline = Number.POSITIVE_INFINITY): StageResult {
  const {
    snapshot: { now, config, mountsRefusal },
    node,
    cordon,
  } = input;
  const { keepers, unread, unused } = attachmentUse(input, remaining);
  if (unread.length > 0) return { isDone: false, actions: [{ kind: 'read-claims', claims: unread }] };

  const awaited = unused.map(({ name, volume = name, error = mountsRefusal }) => ({
    object: `volumeattachment/${name}`,
    volume,
    error,
  }));
  // The Node's own list drops a volume before it has detached, so an empty list proves nothing. An entry is still worth
  // waiting for.
  const listed = keepers.length === 0 && awaited.length === 0 ? node.attachedVolumes : [];
  const volumes = [...awaited, ...listed.map((volume) => ({ object: `node/${node.name}`, volume }))];

  const since = cordon.emptyAt ?? now;
  const until = Math.min(since + config.volumeDetachTimeout, deadline);
  if (now >= until || volumes.length === 0) {
    return {
      isDone: true,
      notes: volumes.map(({ object, volume }) => ({ kind: 'volume-left', object, volume, since })),
    };
  }
  const blockers = volumes.map((volume) => ({ kind: 'volume' as const, ...volume, since, until }));
  return { isDone: false, blockers, wakeAt: [until], cordon: { ...cordon, emptyAt: since } };
}
