import { formatDuration } from '../../config/duration.js';
import { groupBy } from '../../group.js';
import type { Explained } from '../../model/blocker.js';
import type { Pod } from '../../model/cluster.js';
import { SECOND } from '../../time.js';
import type { Remark } from './remarks.js';

// Scripts match on these lines, so they are kubectl's own, word for word.

/** kubectl repeats a refused eviction after this long, and says so. */
export const RETRY_DELAY = 5 * SECOND;

const REMARKS: Record<Remark['about'], { readonly error?: string; readonly warning?: string }> = {
  daemonset: {
    error: 'DaemonSet-managed Pods (use --ignore-daemonsets to ignore)',
    warning: 'ignoring DaemonSet-managed Pods',
  },
  'empty-dir': {
    error: 'Pods with local storage (use --delete-emptydir-data to override)',
  },
  bare: {
    error: 'Pods that declare no controller (use --force to override)',
    warning: 'deleting Pods that declare no controller',
  },
  orphan: { warning: 'ignoring Pods whose DaemonSet is gone' },
  skipped: { warning: 'ignoring Pods that ask to be skipped' },
};

export function remarkLines(remarks: readonly (Remark & { pod: Pod })[]): { errors: string[]; warning?: string } {
  const grouped = (isError: boolean): string[] => {
    const heading = ({ about, pod }: Remark & { pod: Pod }): string =>
      isError
        ? (REMARKS[about].error ?? `daemonsets.apps "${pod.owner?.name}" not found`)
        : (REMARKS[about].warning ?? '');
    const groups = groupBy(
      remarks.filter((remark) => remark.isError === isError),
      heading,
    );
    return [...groups].map(([text, group]) => `${text}: ${group.map(({ pod }) => pod.key).join(', ')}`);
  };
  const warnings = grouped(false);
  return {
    errors: grouped(true).map((text) => `cannot delete ${text}`),
    warning: warnings.length > 0 ? `Warning: ${warnings.join('; ')}` : undefined,
  };
}

export function joinErrors(errors: readonly string[]): string {
  return errors.length > 1 ? `[${errors.join(', ')}]` : errors.join('');
}

export function evictionError(
  { name, namespace }: Pick<Pod, 'name' | 'namespace'>,
  message: string,
  retryIn?: number,
): string {
  const retry = retryIn === undefined ? '' : ` (will retry after ${formatDuration(retryIn)})`;
  return `error when evicting pods/"${name}" -n "${namespace}"${retry}: ${message}`;
}

export function waitingError({ name, namespace }: Pick<Pod, 'name' | 'namespace'>, message: string): string {
  return `error when waiting for pod "${name}" in namespace "${namespace}" to terminate: ${message}`;
}

export function skippedLine({ name }: Pod, seconds: number): string {
  return `pod "${name}" has DeletionTimestamp older than ${seconds} seconds, skipping`;
}

/** Says what a drain was waiting for when its time ran out. */
export function timeoutError(blocker: Explained, timeout: string | undefined): string {
  const [kind, namespace = '', name = ''] = blocker.object.split('/');
  const reached = `global timeout reached: ${timeout}`;
  if (kind !== 'pod') return `${blocker.object} ${blocker.reason}: ${reached}`;
  return blocker.kind === 'terminating' || blocker.kind === 'wedged'
    ? waitingError({ name, namespace }, 'context deadline exceeded')
    : evictionError({ name, namespace }, reached);
}

export function pendingPodLines(
  node: string,
  errors: readonly string[],
  blockers: readonly { object: string }[],
): string[] {
  const pods = blockers
    .filter(({ object }) => object.startsWith('pod/'))
    .map(({ object }) => `pod/${object.split('/')[2]}`);
  const heading = `There are pending pods in node "${node}" when an error occurred: ${joinErrors(errors)}`;
  return pods.length > 0 ? [heading, ...pods] : [];
}
