import { hasExited, isDaemonSetPod, isMirror, stayReason } from '../../decide/facts/pods.js';
import { missingConsent } from '../../decide/index.js';
import type { Pod } from '../../model/cluster.js';
import type { KubectlTerms } from '../../model/record.js';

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
