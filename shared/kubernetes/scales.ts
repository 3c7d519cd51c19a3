import type { Scale } from '../model/workloads.js';
import { allInOrder } from '../wait.js';
import { unless } from './answer.js';
import type { Kube } from './client.js';
import { keeperOf } from './keepers.js';
import { pathOf } from './paths.js';
import type { WireAutoscaler, WireDeployment } from './wire.js';

type Entry = readonly [workload: string, scale: Scale];

/** A StatefulSet has the same fields, but for the strategy. */
export function readScale(kind: 'deployment' | 'statefulset', wire: WireDeployment): Entry {
  const { metadata, spec } = wire;
  const scale = {
    replicas: spec?.replicas ?? 1,
    podLabels: spec?.template.metadata?.labels ?? {},
    isRecreated: spec?.strategy?.type === 'Recreate',
    keeper: keeperOf(wire),
  };
  return [`${kind}/${metadata?.namespace}/${metadata?.name}`, scale];
}

function readAutoscaler(wire: WireAutoscaler): readonly [workload: string, Scale['autoscaler']] {
  const { metadata: { namespace, name } = {}, spec } = wire;
  return [
    `${spec?.scaleTargetRef.kind.toLowerCase()}/${namespace}/${spec?.scaleTargetRef.name}`,
    { object: `hpa/${namespace}/${name}`, most: spec?.maxReplicas ?? 1, keeper: keeperOf(wire) },
  ];
}

/**
 * Who sets the number of replicas of each Deployment and StatefulSet, or undefined if that may not be read. Without a
 * namespace, it reads them all. A caller that lists the Deployments anyway passes them in.
 */
export async function listScales(
  kube: Kube,
  namespace?: string,
  deployments: Promise<readonly Entry[]> = kube
    .list(pathOf('deployments', { namespace }), (wire: WireDeployment) => readScale('deployment', wire))
    .then(({ items }) => items),
): Promise<Map<string, Scale> | undefined> {
  const lists = await allInOrder([
    deployments,
    kube.list(pathOf('statefulsets', { namespace }), (wire: WireDeployment) => readScale('statefulset', wire)),
    kube.list(pathOf('horizontalpodautoscalers', { namespace }), readAutoscaler),
  ]).catch(unless(403));
  if (!lists) return undefined;
  const autoscalers = new Map(lists[2].items);
  return new Map(
    [...lists[0], ...lists[1].items].map(([workload, scale]) => [
      workload,
      { ...scale, autoscaler: autoscalers.get(workload) },
    ]),
  );
}
