import type { Job } from '../model/workloads.js';
import type { Kube } from './client.js';
import { pathOf } from './paths.js';
import type { WireJob } from './wire.js';

const DEFAULT_BACKOFF_LIMIT = 6;

function readJob({ metadata, spec, status }: WireJob): readonly [uid: string, Job] {
  const rule = spec?.podFailurePolicy?.rules.find(({ onPodConditions }) =>
    onPodConditions?.some(({ type }) => type === 'DisruptionTarget'),
  );
  const perIndex = spec?.backoffLimitPerIndex;
  const job = {
    backoffLimit: rule?.action.startsWith('Fail') ? 0 : (perIndex ?? spec?.backoffLimit ?? DEFAULT_BACKOFF_LIMIT),
    failed: perIndex === undefined ? (status?.failed ?? 0) : 0,
    ignoresEvictions: rule?.action === 'Ignore',
  };
  return [metadata?.uid ?? '', job];
}

/** By UID. Without a namespace, it reads them all. */
export async function listJobs(kube: Kube, namespace?: string): Promise<Map<string, Job>> {
  return new Map((await kube.list(pathOf('jobs', { namespace }), readJob)).items);
}
