import type { PodSpec } from '../api/objects.js';
import { BEHAVIOUR } from '../simulators/behaviour.js';

export interface PodOptions {
  readonly name: string;
  /** @default 'default' */
  readonly namespace?: string;
  readonly labels?: Record<string, string>;
  readonly annotations?: Record<string, string>;
  readonly startMs?: number;
  /** Gives the pod a preStop hook that runs this long. */
  readonly preStopMs?: number;
  /** How long it takes to stop after SIGTERM. */
  readonly stopMs?: number;
  /** Gives the pod a sidecar that takes this long after its own SIGTERM. That needs Kubernetes 1.29. */
  readonly sidecarStopMs?: number;
  /** In seconds. @default 30 */
  readonly grace?: number;
  readonly wedged?: boolean;
  readonly crashLoops?: boolean;
  readonly claims?: readonly string[];
  readonly toleratesAll?: boolean;
  readonly requests?: Record<string, string>;
  readonly spec?: Partial<PodSpec>;
}

export interface PodTemplate {
  metadata: { labels: Record<string, string>; annotations: Record<string, string> };
  spec: PodSpec;
}

/** Every pod is labelled `app: <name>`. */
export function podTemplate(options: PodOptions): PodTemplate {
  const behaviour = (['startMs', 'preStopMs', 'stopMs', 'sidecarStopMs', 'wedged', 'crashLoops'] as const).flatMap(
    (key) => (options[key] ? [[BEHAVIOUR[key], String(options[key])]] : []),
  );
  const volumes = options.claims?.map((claimName, index) => ({
    name: `data-${index}`,
    persistentVolumeClaim: { claimName },
  }));
  const volumeMounts = volumes?.map(({ name }) => ({ name, mountPath: `/${name}` }));
  const lifecycle = options.preStopMs ? { preStop: { exec: { command: ['wind-down'] } } } : undefined;
  const sidecar = { name: 'sidecar', image: 'none', restartPolicy: 'Always' };
  return {
    metadata: {
      labels: { app: options.name, ...options.labels },
      annotations: { ...Object.fromEntries(behaviour), ...options.annotations },
    },
    spec: {
      containers: [{ name: 'main', image: 'none', volumeMounts, lifecycle, resources: { requests: options.requests } }],
      initContainers: options.sidecarStopMs === undefined ? undefined : [sidecar],
      terminationGracePeriodSeconds: options.grace ?? 30,
      tolerations: options.toleratesAll ? [{ operator: 'Exists' }] : undefined,
      volumes,
      ...options.spec,
    },
  };
}

/** The real scheduler puts the pod on this node while the node takes pods, and elsewhere afterwards. */
export function preferring(node: string | undefined, template: PodTemplate): PodTemplate {
  if (!node) return template;
  const preference = { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: [node] }] };
  const affinity = { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] } };
  return { ...template, spec: { affinity, ...template.spec } };
}
