import type { Api } from '../api/client.js';
import type { KubeObject, Machine, Pod } from '../api/objects.js';
import { CLUSTER_API_KINDS, type ClusterApiResource } from '../api/resources.js';

/** Of a selector, the sandbox understands only `matchLabels`. */
interface Selector {
  readonly matchLabels?: Record<string, string>;
}

export interface DrainRuleSpec {
  readonly drain: { readonly behavior: 'Drain' | 'Skip' | 'WaitCompleted'; readonly order?: number };
  readonly machines?: readonly { readonly selector?: Selector; readonly clusterSelector?: Selector }[];
  readonly pods?: readonly { readonly selector?: Selector; readonly namespaceSelector?: Selector }[];
}

export type Treatment = DrainRuleSpec['drain'];

const BY_LABEL: Record<string, Treatment> = {
  skip: { behavior: 'Skip' },
  'wait-completed': { behavior: 'WaitCompleted' },
};

export function treatmentByLabel({ metadata }: Pod): Treatment | undefined {
  return BY_LABEL[metadata.labels?.['cluster.x-k8s.io/drain'] ?? ''];
}

export function matches(selector: Selector | undefined, object: Pick<KubeObject, 'metadata'> | undefined): boolean {
  return Object.entries(selector?.matchLabels ?? {}).every(([key, value]) => object?.metadata.labels?.[key] === value);
}

/** How Cluster API treats each pod of this Machine: by the pod's label, or else by the first rule that matches. */
export async function readTreatments(
  api: Api,
  version: ClusterApiResource,
  machine: Machine,
): Promise<(pod: Pod) => Treatment> {
  const { namespace } = machine.metadata;
  const { rules: resource, clusters } = CLUSTER_API_KINDS[version];
  const rules = (await api.list(resource, { namespace })).map(({ spec }) => spec as unknown as DrainRuleSpec);
  const [cluster, namespaces] =
    rules.length > 0
      ? await Promise.all([api.find(clusters, `${namespace}/${machine.spec.clusterName}`), api.list('namespaces')])
      : [];
  const own = rules.filter(({ machines = [{}] }) =>
    machines.some(({ selector, clusterSelector }) => matches(selector, machine) && matches(clusterSelector, cluster)),
  );
  return (pod) => {
    const home = namespaces?.find(({ metadata }) => metadata.name === pod.metadata.namespace);
    const rule = own.find(({ pods = [{}] }) =>
      pods.some(({ selector, namespaceSelector }) => matches(selector, pod) && matches(namespaceSelector, home)),
    );
    return treatmentByLabel(pod) ?? rule?.drain ?? { behavior: 'Drain' };
  };
}
