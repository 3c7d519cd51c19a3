import type { Labels, Placement, PodTerm, Requirement, Resources, Selector, Spread } from '../model/cluster.js';
import { parseResources } from './quantity.js';
import type { WirePod } from './wire.js';

type Spec = NonNullable<WirePod['spec']>;
type Container = Spec['containers'][number];

const NAMESPACE_NAME = 'kubernetes.io/metadata.name';

const isSidecar = ({ restartPolicy }: Container): boolean => restartPolicy === 'Always';

/**
 * Containers and sidecars add up. Any other init container runs beside only the sidecars that come before it. Requests
 * of the pod as a whole replace all that, and the overhead comes on top.
 */
export function requestsOf({ spec }: WirePod): Resources {
  const sum = (a: Resources, b: Resources): Resources => joined(a, b, (x, y) => x + y);
  const own = ({ resources }: Container): Resources => parseResources(resources?.requests);
  let [sidecars, peak]: [Resources, Resources] = [{}, {}];
  for (const container of spec?.initContainers ?? []) {
    const running = sum(sidecars, own(container));
    if (isSidecar(container)) sidecars = running;
    peak = joined(peak, running, Math.max);
  }
  const most = joined((spec?.containers ?? []).map(own).reduce(sum, sidecars), peak, Math.max);
  const whole = joined(most, parseResources(spec?.resources?.requests), (_, amount) => amount);
  return sum(whole, parseResources(spec?.overhead));
}

function joined(a: Resources, b: Resources, join: (a: number, b: number) => number): Resources {
  const names = Object.keys(b);
  if (names.length === 0) return a;
  const result = { ...a };
  for (const name of names) result[name] = join(a[name] ?? 0, b[name] ?? 0);
  return result;
}

/** Gives nothing for a pod that has none of these rules, as most pods do. */
export function placementOf({ metadata: { namespace = '', labels = {} } = {}, spec }: WirePod): Placement | undefined {
  if (!spec) return undefined;
  const near = spec.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const apart = spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const readTerm = (term: (typeof near)[number]): PodTerm => ({
    topologyKey: term.topologyKey,
    selector: withOwnLabels(term.labelSelector, labels, term),
    namespaces: term.namespaces?.length || term.namespaceSelector ? (term.namespaces ?? []) : [namespace],
    namespaceSelector: term.namespaceSelector && {
      matchExpressions: requirementsOf(term.namespaceSelector).filter(({ key }) => key === NAMESPACE_NAME),
    },
  });
  const spread = (spec.topologySpreadConstraints ?? [])
    .filter(({ whenUnsatisfiable }) => whenUnsatisfiable === 'DoNotSchedule')
    .map(
      (constraint): Spread => ({
        topologyKey: constraint.topologyKey,
        selector: withOwnLabels(constraint.labelSelector, labels, constraint),
        namespaces: [namespace],
        maxSkew: constraint.maxSkew,
        minDomains: constraint.minDomains ?? 1,
        honoursAffinity: constraint.nodeAffinityPolicy !== 'Ignore',
        honoursTaints: constraint.nodeTaintsPolicy === 'Honor',
      }),
    );
  const selectsNamespaces = [...near, ...apart].some(({ namespaceSelector = {} }) =>
    requirementsOf(namespaceSelector).some(({ key }) => key !== NAMESPACE_NAME),
  );
  const placement: Placement = {
    ports: unlessEmpty(portsOf(spec)),
    affinity: unlessEmpty(near.map(readTerm)),
    antiAffinity: unlessEmpty(apart.map(readTerm)),
    spread: unlessEmpty(spread),
    mayPreempt: ((spec.priority ?? 0) > 0 && spec.preemptionPolicy !== 'Never') || undefined,
    unknown: otherSay(spec) ?? (selectsNamespaces ? 'namespace labels' : undefined),
  };
  return Object.values(placement).some(Boolean) ? placement : undefined;
}

function otherSay({ schedulerName = 'default-scheduler', resourceClaims }: Spec): Placement['unknown'] {
  if (schedulerName !== 'default-scheduler') return 'scheduler';
  return resourceClaims?.length ? 'devices' : undefined;
}

function unlessEmpty<T>(list: T[]): T[] | undefined {
  return list.length > 0 ? list : undefined;
}

function portsOf({ containers = [], initContainers = [] }: Spec): NonNullable<Placement['ports']>[number][] {
  return [...containers, ...initContainers.filter(isSidecar)]
    .flatMap(({ ports = [] }) => ports)
    .filter(({ hostPort }) => hostPort)
    .map(({ hostPort, protocol = 'TCP', hostIP }) => ({
      port: `${hostPort}/${protocol}`,
      address: hostIP === '0.0.0.0' ? undefined : hostIP,
    }));
}

function requirementsOf({ matchLabels = {}, matchExpressions = [] }: Selector): Requirement[] {
  const equal = Object.entries(matchLabels).map(([key, value]) => ({ key, operator: 'In', values: [value] }));
  return [...equal, ...matchExpressions];
}

/** Newer API servers have added these to the selector already, and adding them twice changes nothing. */
function withOwnLabels(
  selector: Selector | undefined,
  labels: Labels,
  { matchLabelKeys = [], mismatchLabelKeys = [] }: { matchLabelKeys?: string[]; mismatchLabelKeys?: string[] },
): Selector | undefined {
  const by = (keys: string[], operator: string): Requirement[] =>
    keys.flatMap((key) => (labels[key] === undefined ? [] : [{ key, operator, values: [labels[key]] }]));
  const own = [...by(matchLabelKeys, 'In'), ...by(mismatchLabelKeys, 'NotIn')];
  return selector && { matchExpressions: [...requirementsOf(selector), ...own] };
}
