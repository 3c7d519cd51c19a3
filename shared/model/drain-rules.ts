import type { Labels, Selector } from './cluster.js';

/** One of Cluster API's MachineDrainRules. It applies to what any entry of a list selects, or to all if the list is empty. */
export interface DrainRule {
  readonly namespace: string;
  readonly name: string;
  readonly behavior?: string;
  readonly order: number;
  readonly machines: readonly { readonly selector?: Selector; readonly clusterSelector?: Selector }[];
  readonly pods: readonly { readonly selector?: Selector; readonly namespaceSelector?: Selector }[];
}

export interface DrainRules {
  /** In the order of their names, because the first that matches a pod counts. */
  readonly rules: readonly DrainRule[];
  /** The labels of each Cluster, by `namespace/name`. They are read only if a rule selects by them. */
  readonly clusters: ReadonlyMap<string, Labels>;
  /** The same for each namespace. */
  readonly namespaces: ReadonlyMap<string, Labels>;
  /** Why they could not be read. */
  readonly failure?: { readonly message: string; readonly isDenied: boolean };
}
