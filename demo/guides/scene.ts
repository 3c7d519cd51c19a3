import type { NewInstance } from '../../sandbox/aws/index.js';
import type { NodeOptions, SandboxNode } from '../../sandbox/builders/nodes.js';
import type { PodOptions } from '../../sandbox/builders/pod-template.js';
import type { Sandbox } from '../../sandbox/index.js';
import { digest } from '../../shared/deployed-names.js';
import type { Terminal } from './terminal.js';

/** A cue does what AWS or the passing of time would do. It may return a message that the reader would be sent. */
export interface Cue {
  readonly does: string;
  run(): Promise<string | undefined>;
}

export interface Scene {
  readonly cues?: Readonly<Record<string, Cue>>;
  stop?(): Promise<void>;
}

/** Builds the cluster that a guide begins with. */
export type Staging = (terminal: Terminal) => Promise<Scene>;

/** The instance id follows from the name, so that a reader can paste it from the page. */
export function addNode(
  { nodes }: Sandbox,
  name: string,
  options: Pick<NodeOptions, 'labels'> & { instance?: NewInstance } = {},
): Promise<SandboxNode> {
  return nodes.add({
    name,
    ...options,
    instance: { id: `i-0${digest(name)}${digest(`${name}.`)}`, ...options.instance },
  });
}

/** Adds a Deployment whose budget needs its only replica, which is a common reason for a stuck drain. */
export async function addCart({ add }: Sandbox, on: string): Promise<void> {
  await add.namespace('shop');
  await add.deployment({ name: 'cart', namespace: 'shop', on, grace: 30 });
  await add.budget({ name: 'cart', namespace: 'shop', minAvailable: 1 });
}

/** Adds a Deployment with one replica on each of two nodes. */
export async function addPair({ add }: Sandbox, nodes: readonly string[], options: PodOptions): Promise<void> {
  const key = 'kubernetes.io/hostname';
  const preference = { matchExpressions: [{ key, operator: 'In', values: [...nodes] }] };
  const apart = { topologyKey: key, labelSelector: { matchLabels: { app: options.name } } };
  const affinity = {
    nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] },
    podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] },
  };
  await add.deployment({ ...options, replicas: 2, spec: { ...options.spec, affinity } });
}
