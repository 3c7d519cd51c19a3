import type { Pod } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import type { Cause, KubectlTerms } from '../model/record.js';
import { KEYS, UPSTREAM } from '../names.js';
import { SECOND } from '../time.js';
import { wantsSurges } from './causes/index.js';
import { hasExited, stayReason } from './facts/pods.js';
import { selects } from './facts/selectors.js';

// `kubectl safe-drain` runs the same decision as `drain`. Its flags only change how that decision sees the pods.

/**
 * Applies the flags of each `kubectl safe-drain` among these causes to the pods that it selects. The other pods stay,
 * unless another cause wants every pod off the node.
 */
export function underKubectlTerms(snapshot: Snapshot, causes: readonly Cause[]): Snapshot {
  if (!causes.some(({ kubectl }) => kubectl)) return snapshot;
  const { contents, now } = snapshot;
  const takes = (pod: Pod, { kubectl: terms }: Cause): boolean =>
    !terms || (isInScope(pod, terms, now) && !missingConsent(pod, terms));
  const pods =
    contents?.pods.map((pod) =>
      seenBy(
        causes.filter((cause) => takes(pod, cause)),
        pod,
        snapshot,
      ),
    ) ?? [];
  return {
    ...snapshot,
    isKubectlOnly: causes.every(({ kubectl }) => kubectl),
    contents: contents && { ...contents, pods },
  };
}

/** `takers` are the causes that want this pod gone. */
function seenBy(takers: readonly Cause[], pod: Pod, snapshot: Snapshot): Pod {
  const own = {
    ...(takers.length === 0 && { [KEYS.skip]: 'true' }),
    ...(!wantsSurges(takers, snapshot) && { [KEYS.surge]: 'false' }),
  };
  const granted = takers.flatMap(({ kubectl, isUnsealed }) => (kubectl && !isUnsealed ? [kubectl] : []));
  if (granted.length === 0) return { ...pod, annotations: { ...pod.annotations, ...own } };

  // kubectl ignores the opt-outs of autoscalers, and has no flag to override them, so they are ignored here too.
  const { [UPSTREAM.doNotDisrupt]: _, ...annotations } = pod.annotations;
  const { [UPSTREAM.clusterApiDrain]: rule, ...labels } = pod.labels;
  const { graceSeconds, skipsAfterSeconds } = granted.findLast((terms) => terms.graceSeconds !== undefined) ?? {};
  return {
    ...pod,
    annotations: { ...annotations, [UPSTREAM.safeToEvict]: 'true', ...own },
    labels: rule?.toLowerCase() === 'wait-completed' ? labels : pod.labels,
    graceSeconds: graceSeconds ?? pod.graceSeconds,
    terms: { graceSeconds, skipsAfterSeconds, deletes: granted.some(({ deletes }) => deletes) },
  };
}

function skipTime({ deletion }: Pod, { skipsAfterSeconds }: KubectlTerms): number | undefined {
  return deletion && skipsAfterSeconds ? deletion.endsAt + (skipsAfterSeconds + 1) * SECOND : undefined;
}

export function skipTimes({ contents }: Snapshot, causes: readonly Cause[]): number[] {
  return causes.flatMap(
    ({ kubectl }) => (kubectl && contents?.pods.flatMap((pod) => skipTime(pod, kubectl) ?? [])) || [],
  );
}

export function isInScope(pod: Pod, terms: KubectlTerms, now: number): boolean {
  return selects(terms.podSelector ?? {}, pod.labels) && now < (skipTime(pod, terms) ?? Number.POSITIVE_INFINITY);
}

type Loss = 'empty-dir' | 'bare';

/** What the pod's eviction loses, in the order in which kubectl asks about it. */
function lossesOf(pod: Pod): Loss[] {
  if (hasExited(pod) || stayReason(pod)) return [];
  return [...(pod.emptyDirs.length > 0 ? (['empty-dir'] as const) : []), ...(pod.owner ? [] : (['bare'] as const))];
}

export function missingConsent(pod: Pod, { allowsBarePods, allowsEmptyDirs }: KubectlTerms): Loss | undefined {
  return lossesOf(pod).find((loss) => !(loss === 'bare' ? allowsBarePods : allowsEmptyDirs));
}
