import { isTransient, messageOf } from '../errors.js';
import { ApiFailure, unless } from '../kubernetes/answer.js';
import type { Kube } from '../kubernetes/client.js';
import { pathOf, pathUnder } from '../kubernetes/paths.js';
import type { WireObject } from '../kubernetes/wire.js';
import type { Labels } from '../model/cluster.js';
import type { DrainRule, DrainRules } from '../model/drain-rules.js';
import { allInOrder } from '../wait.js';

interface WireRule extends WireObject {
  spec?: { drain?: { behavior?: string; order?: number } } & Partial<Pick<DrainRule, 'machines' | 'pods'>>;
}

function readRule({ metadata: { namespace = '', name = '' } = {}, spec }: WireRule): DrainRule {
  const { behavior, order = 0 } = spec?.drain ?? {};
  return { namespace, name, behavior, order, machines: spec?.machines ?? [], pods: spec?.pods ?? [] };
}

async function listLabels(kube: Kube, path: string): Promise<Map<string, Labels>> {
  const entryOf = ({ metadata: { namespace, name = '', labels = {} } = {} }: WireObject): [string, Labels] => [
    namespace ? `${namespace}/${name}` : name,
    labels,
  ];
  return new Map((await kube.list(path, entryOf, { metadataOnly: true })).items);
}

/** A failure is part of the answer, because it must hold up no other cause of the node, such as a Spot warning. */
export async function readDrainRules(kube: Kube, apiVersion: string): Promise<DrainRules> {
  const path = (resource: string): string => pathUnder(`/apis/${apiVersion}`, resource, {});
  const none = new Map<string, Labels>();
  try {
    // Cluster API has no such kind before v1.9.
    const listed = await kube.list(path('machinedrainrules'), readRule).catch(unless(404));
    const rules = listed?.items.toSorted((a, b) => (a.name < b.name ? -1 : 1)) ?? [];
    const needsClusters = rules.some(({ machines }) => machines.some(({ clusterSelector }) => clusterSelector));
    const needsNamespaces = rules.some(({ pods }) => pods.some(({ namespaceSelector }) => namespaceSelector));
    const [clusters, namespaces] = await allInOrder([
      needsClusters ? listLabels(kube, path('clusters')) : none,
      needsNamespaces ? listLabels(kube, pathOf('namespaces')) : none,
    ]);
    return { rules, clusters, namespaces };
  } catch (error) {
    const isDenied = error instanceof ApiFailure && error.isAboutAccess && !isTransient(error);
    return { rules: [], clusters: none, namespaces: none, failure: { message: messageOf(error), isDenied } };
  }
}
