import type { Pod } from '../api/objects.js';
import { lengthOf } from './behaviour.js';
import type { ContainerEvent } from './journal.js';
import { kubeletTimes } from './kubelet-times.js';

export interface StopStep {
  readonly event: ContainerEvent;
  readonly at: number;
}

/** What happens to a pod's containers, and when, if its kubelet begins to stop it at `start`. */
export function stopSteps(pod: Pod, start: number, past: readonly StopStep[]): StopStep[] {
  const graceEnd = start + Math.max(1, pod.metadata.deletionGracePeriodSeconds ?? 0) * 1000;
  const isRunning = pod.status?.phase === 'Running';
  const signal = (prefix: '' | 'sidecar-', wantedAt: number, needs: number): StopStep[] => {
    const at = Math.min(wantedAt, graceEnd);
    const killAt = Math.max(graceEnd, at + kubeletTimes.leastAfterSigterm);
    // containerd signals a container only once, even if a new kubelet asks again.
    const sent = past.find(({ event }) => event === `${prefix}sigterm`);
    const doneAt = (sent?.at ?? at) + needs;
    const end: StopStep =
      doneAt > killAt ? { event: `${prefix}killed`, at: killAt } : { event: `${prefix}stopped`, at: doneAt };
    return sent ? [end] : [{ event: `${prefix}sigterm`, at }, end];
  };
  if (!isRunning) return signal('', start, 0);

  const hasPreStop = pod.spec?.containers.some(({ lifecycle }) => lifecycle?.preStop);
  const hasSidecar = pod.spec?.initContainers?.some(({ restartPolicy }) => restartPolicy === 'Always');
  const main = signal('', start + (hasPreStop ? lengthOf(pod, 'preStopMs') : 0), lengthOf(pod, 'stopMs'));
  const steps: StopStep[] = hasPreStop ? [{ event: 'prestop', at: start }, ...main] : [...main];
  if (hasSidecar) steps.push(...signal('sidecar-', main.at(-1)?.at ?? start, lengthOf(pod, 'sidecarStopMs')));
  return steps.sort((a, b) => a.at - b.at);
}
