import type { Pod } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import type { Cause, KubectlTerms } from '../model/record.js';
import { KEYS, UPSTREAM } from '../names.js';
import { SECOND } from '../time.js';
import { isDue } from './causes/index.js';
import { isOpen } from './causes/states.js';
import { hasExited, isDaemonSetPod, isMirror, stayReason } from './pods.js';
import { selects } from './selectors.js';

// `kubectl safe-drain` runs the same decision as `drain`. Its flags only change how that decision sees the pods.

/**
 * Applies the flags of `kubectl safe-drain`, but only while no other cause has work. A Spot warning, for example, needs
 * every pod off the node.
 */
export function underKubectlTerms(snapshot: Snapshot, causes: readonly Cause[]): Snapshot {
  const [first, second] = causes.filter((cause) => isOpen(cause) && isDue(cause, snapshot));
  const terms = second ? undefined : first?.kubectl;
  if (!terms) return snapshot;
  const { contents, now } = snapshot;
  const pods = contents?.pods.map((pod) => seenUnder(terms, pod, now)) ?? [];
  return { ...snapshot, terms, contents: contents && { ...contents, pods } };
}

function seenUnder(terms: KubectlTerms, pod: Pod, now: number): Pod {
  // kubectl ignores the opt-outs of autoscalers, and has no flag to override them, so they are ignored here too.
  const { [UPSTREAM.doNotDisrupt]: _, ...annotations } = pod.annotations;
  const { [UPSTREAM.clusterApiDrain]: rule, ...labels } = pod.labels;
  const stays = !isInScope(pod, terms, now) || missingConsent(pod, terms) !== undefined;
  return {
    ...pod,
    annotations: { ...annotations, [UPSTREAM.safeToEvict]: 'true', ...(stays && { [KEYS.skip]: 'true' }) },
    labels: rule?.toLowerCase() === 'wait-completed' ? labels : pod.labels,
    graceSeconds: terms.graceSeconds ?? pod.graceSeconds,
  };
}

function skipTime({ deletion }: Pod, { skipsAfterSeconds }: KubectlTerms): number | undefined {
  return deletion && skipsAfterSeconds ? deletion.endsAt + (skipsAfterSeconds + 1) * SECOND : undefined;
}

export function skipTimes({ terms, contents }: Snapshot): number[] {
  return terms && contents ? contents.pods.flatMap((pod) => skipTime(pod, terms) ?? []) : [];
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

function missingConsent(pod: Pod, { allowsBarePods, allowsEmptyDirs }: KubectlTerms): Loss | undefined {
  return lossesOf(pod).find((loss) => !(loss === 'bare' ? allowsBarePods : allowsEmptyDirs));
}

/** What kubectl says of a pod before it evicts anything. One error keeps every pod of the node where it is. */
export type Remark =
  | { readonly isError: boolean; readonly about: 'bare' | 'daemonset' | 'orphan' }
  | { readonly isError: true; readonly about: 'empty-dir' }
  | { readonly isError: false; readonly about: 'skipped' };

export function remarkOn(
  pod: Pod,
  terms: KubectlTerms,
  { ignoresDaemonSets, isOrphan }: { ignoresDaemonSets: boolean; isOrphan: boolean },
): Remark | undefined {
  if (hasExited(pod) || isMirror(pod)) return undefined;
  if (isOrphan) return { isError: !terms.allowsBarePods, about: 'orphan' };
  if (isDaemonSetPod(pod)) return { isError: !ignoresDaemonSets, about: 'daemonset' };
  if (stayReason(pod)) return { isError: false, about: 'skipped' };
  const missing = missingConsent(pod, terms);
  if (missing) return { isError: true, about: missing };
  return pod.owner ? undefined : { isError: false, about: 'bare' };
}
