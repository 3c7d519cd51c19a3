import { taintOf } from '../decide/facts/nodes.js';
import { mayWrite } from '../decide/facts/pause.js';
import { isTransient, messageOf } from '../errors.js';
import { unless } from '../kubernetes/answer.js';
import type { Kube } from '../kubernetes/client.js';
import { findState, swapPodScan } from '../kubernetes/state.js';
import type { Node } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import { UPSTREAM } from '../names.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { allInOrder } from '../wait.js';
import { DaemonPodGuard } from './daemon-pods.js';
import { putBackStrays } from './detached-pods.js';
import { PodScan } from './pod-scan.js';
import { emptyReport, type GuardOptions, type GuardReport, joinReports } from './report.js';

/**
 * Runs the two guards that look at pods, on one shared scan. Nodes that the autoscaler is about to remove are guarded
 * before that scan.
 */
export async function keepPodGuards(ports: Ports, observer: Observer, options: GuardOptions): Promise<GuardReport> {
  const { kube } = ports;
  const snapshot = observer.snapshot();
  const scan = new PodScan(kube, snapshot, options.until);
  const daemons = new DaemonPodGuard(kube, snapshot, options);
  const report = emptyReport();
  const noteFailure = (error: unknown): void => {
    if (isTransient(error)) report.passingFailure = error;
    report.problems.push(messageOf(error));
  };

  const keep = async (): Promise<void> => {
    const isRoutine = !options.isDry && !options.isRemoving;
    if (isRoutine) await daemons.guard(await scan.on(snapshot.nodes.filter(isCandidate)));
    const { pods, next } = isRoutine ? await scan.routinely() : { pods: await scan.everywhere(), next: undefined };
    await allInOrder([
      putBackStrays(kube, observer, pods, { ...options, report }),
      options.isRemoving ? daemons.unguard() : daemons.guard(pods),
    ]);
    if (isRoutine && next !== snapshot.state?.podScan) await storePosition(kube, snapshot, next);
  };
  await keep().catch(noteFailure);
  return joinReports([daemons.report(), report]);
}

function isCandidate(node: Node): boolean {
  return taintOf(node, UPSTREAM.deletionCandidate) !== undefined || taintOf(node, UPSTREAM.toBeDeleted) !== undefined;
}

/** Stores where the next sweep goes on reading. If that is lost or not allowed, it only reads the same slice again. */
async function storePosition(kube: Kube, { profile }: Snapshot, next: string | undefined): Promise<void> {
  const state = await findState(kube);
  if (mayWrite({ profile, state })) await swapPodScan(kube, state, next).catch(unless(403));
}
