import type { Pod } from '../api/objects.js';

/** Annotations that tell a simulated kubelet how a pod behaves. */
export const BEHAVIOUR = {
  startMs: 'sandbox/start-ms',
  /** How long its preStop hook runs, if its spec has one. */
  preStopMs: 'sandbox/pre-stop-ms',
  /** How long it takes after SIGTERM. */
  stopMs: 'sandbox/stop-ms',
  /** How long its sidecar takes after SIGTERM, if its spec has one. */
  sidecarStopMs: 'sandbox/sidecar-stop-ms',
  /** Never finishes stopping, whatever its grace. */
  wedged: 'sandbox/wedged',
  crashLoops: 'sandbox/crash-loops',
  csiPlugin: 'sandbox/csi-plugin',
} as const;

export function behaves(pod: Pod, how: keyof typeof BEHAVIOUR): boolean {
  return pod.metadata.annotations?.[BEHAVIOUR[how]] !== undefined;
}

export function lengthOf(pod: Pod, what: keyof typeof BEHAVIOUR): number {
  return Number(pod.metadata.annotations?.[BEHAVIOUR[what]] ?? 0);
}
