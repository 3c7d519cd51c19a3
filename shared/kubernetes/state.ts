import { randomUUID } from 'node:crypto';
import { type BalancerReading, writeBalancerReading } from '../model/balancers.js';
import type { Freeze } from '../model/calendar.js';
import type { SharedState } from '../model/cluster.js';
import { KEYS, STATE } from '../names.js';
import { isoTime } from '../printable.js';
import { unless } from './answer.js';
import type { Kube } from './client.js';
import { writeFreezes } from './freezes.js';
import { pathOf } from './paths.js';
import { type Pause, pauseAnnotations } from './pauses.js';
import { readState } from './read.js';
import type { WireObject } from './wire.js';

export async function findState(kube: Kube): Promise<SharedState | undefined> {
  const wire = await kube.find<WireObject>(pathOf('configmaps', STATE));
  return wire && readState(wire);
}

/** Compare and swap: returns undefined if anybody has written since `state` was read. */
async function swap(kube: Kube, state: SharedState | undefined, annotations: object): Promise<SharedState | undefined> {
  const write: Promise<WireObject> = state
    ? kube.patch(pathOf('configmaps', STATE), { metadata: { resourceVersion: state.version, annotations } })
    : kube.create(pathOf('configmaps', { namespace: STATE.namespace }), {
        apiVersion: 'v1',
        kind: 'ConfigMap',
        metadata: { ...STATE, annotations },
      });
  const written = await write.catch(state ? unless(404, 409) : unless(409));
  return written && readState(written);
}

/**
 * The server ignores a write that changes nothing, so each claim adds a random token. Two claims at the same time then
 * always conflict.
 */
export function swapPlaces(
  kube: Kube,
  state: SharedState | undefined,
  places: readonly string[],
): Promise<SharedState | undefined> {
  return swap(kube, state, { [KEYS.places]: places.join(','), [`${KEYS.places}-claim`]: randomUUID() });
}

export function swapBalancerReading(
  kube: Kube,
  state: SharedState | undefined,
  reading: BalancerReading,
): Promise<SharedState | undefined> {
  return swap(kube, state, { [KEYS.balancers]: writeBalancerReading(reading) });
}

export function swapPodScan(
  kube: Kube,
  state: SharedState | undefined,
  next: string | undefined,
): Promise<SharedState | undefined> {
  return swap(kube, state, { [KEYS.podScan]: next ?? null });
}

/** Only the runner whose turn it is to ask the balancers calls this, so it needs no precondition. */
export async function setBalancerReading(kube: Kube, reading: BalancerReading): Promise<SharedState> {
  const annotations = { [KEYS.balancers]: writeBalancerReading(reading) };
  return readState(await kube.patch(pathOf('configmaps', STATE), { metadata: { annotations } }));
}

/** Pauses or resumes the cluster, and says whether that changed anything. */
export async function setClusterPause(kube: Kube, pause: Pause | undefined): Promise<boolean> {
  for (;;) {
    const state = await findState(kube);
    if ((state?.pausedAt !== undefined) === (pause !== undefined)) return false;
    const resumed = pause ? {} : { [KEYS.resumed]: isoTime(kube.now()) };
    if (await swap(kube, state, { ...pauseAnnotations(pause), ...resumed })) return true;
  }
}

/** Tells every runner that a node's pause has just ended, so that news which it held up may be on its way. */
export async function noteResume(kube: Kube): Promise<void> {
  while (!(await swap(kube, await findState(kube), { [KEYS.resumed]: isoTime(kube.now()) })));
}

export function swapFreezes(
  kube: Kube,
  state: SharedState | undefined,
  freezes: readonly Freeze[],
): Promise<SharedState | undefined> {
  return swap(kube, state, { [KEYS.freezes]: writeFreezes(freezes) });
}

export function swapStorm(
  kube: Kube,
  state: SharedState | undefined,
  latest: number,
): Promise<SharedState | undefined> {
  return swap(kube, state, { [KEYS.storm]: isoTime(latest) });
}

export function swapHiddenInstances(
  kube: Kube,
  state: SharedState | undefined,
  ids: readonly string[],
): Promise<SharedState | undefined> {
  return swap(kube, state, { [KEYS.hidden]: ids.join(',') || null });
}
