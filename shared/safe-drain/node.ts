import { isOpen, recordedCauses, requestOf } from '../decide/facts/causes.js';
import { fullGrace } from '../decide/facts/deadlines.js';
import { updateFor } from '../decide/facts/marks.js';
import { isOurTaint } from '../decide/facts/nodes.js';
import { isDaemonSetPod, orderOf, podObject, stayReason } from '../decide/facts/pods.js';
import { admit, isInScope, isSurging, whyPaused } from '../decide/index.js';
import { runTasks } from '../dispatch/run-tasks.js';
import { Failure } from '../errors.js';
import { unless } from '../kubernetes/answer.js';
import { askPod } from '../kubernetes/evict.js';
import { updateNode } from '../kubernetes/nodes.js';
import { pathOf } from '../kubernetes/paths.js';
import type { Node, Pod } from '../model/cluster.js';
import type { PodAction } from '../model/decision.js';
import type { Cause, Cordon } from '../model/record.js';
import { manualTask } from '../model/task.js';
import { decidingAfresh, type Observer, observing } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { planDrain } from '../preview/pure/plan.js';
import { endDrain } from '../reconcile/end-drain.js';
import { putBackAll } from '../reconcile/undo.js';
import { explainAll, sentence } from '../text/blockers.js';
import { headline } from '../text/results.js';
import { MINUTE } from '../time.js';
import { allInOrder, sleep } from '../wait.js';
import { Patience } from './patience.js';
import { evictionError, pendingPodLines, remarkLines, skippedLine, timeoutError } from './pure/lines.js';
import { remarkOn } from './pure/remarks.js';
import { causeOf, isLastReply, type SafeDrain, timeoutText } from './request.js';

const OUTLASTS_FAILURES = 2 * MINUTE;

/** Drains one cordoned node, and gives the errors that kubectl would. */
export function drainNode(run: SafeDrain, node: Node, cordon: Cordon): Promise<string[]> {
  const { request } = run;
  const until = Date.now() + (request.timeout ?? Number.POSITIVE_INFINITY);
  return observing(run.ports, async (observer) => {
    await allInOrder([observer.load({ withMachines: false }), observer.loadContents(node.name)]);
    const { errors, warning } = await judgePods(run, observer, node);
    if (errors.length > 0) return errors;
    if (warning) run.err(warning);
    if (request.dryRun) return pretend(run, observer, node, until);

    const cause = causeOf(request, run.ports.kube.now());
    run.onInterrupt(() => withdraw(run, node, cause));
    try {
      const unfinished = await evict(run, observer, node, { cause, cordon, until });
      if (unfinished.length > 0) await withdraw(run, node, cause);
      // Check the pods again. One that was bound just before the cordon may need a flag too, and has then been left
      // where it is.
      return unfinished.length > 0 ? unfinished : (await judgePods(run, observer, node, { isAgain: true })).errors;
    } finally {
      run.onInterrupt(undefined);
    }
  });
}

async function judgePods(
  { request: { terms, ignoresDaemonSets }, ports: { kube } }: SafeDrain,
  observer: Observer,
  node: Node,
  { isAgain = false } = {},
): Promise<ReturnType<typeof remarkLines>> {
  const pods = observer
    .podsOn(node.name)
    .filter((pod) => isInScope(pod, terms, kube.now()) && !(isAgain && isDaemonSetPod(pod)));
  const remarks = pods.map(async (pod) => {
    const { namespace, owner } = pod;
    const path = isDaemonSetPod(pod) && pathOf('daemonsets', { namespace, name: owner?.name });
    // If we may not read the DaemonSet, assume that it exists. Its pod stays either way.
    const isOrphan = path && (await kube.find(path).then((found) => !found, unless(403)));
    const remark = remarkOn(pod, terms, { ignoresDaemonSets, isOrphan: isOrphan === true });
    return remark ? [{ ...remark, pod }] : [];
  });
  return remarkLines((await Promise.all(remarks)).flat());
}

async function evict(
  run: SafeDrain,
  observer: Observer,
  node: Node,
  { cause, cordon, until }: { cause: Cause; cordon: Cordon; until: number },
): Promise<string[]> {
  const { ports, request } = run;
  const { terms } = request;
  const outOfScope = (): Pod[] => observer.podsOn(node.name).filter((pod) => !isInScope(pod, terms, ports.kube.now()));
  const ignored = new Set(outOfScope().map(({ uid }) => uid));
  await decidingAfresh(ports, observer, () => record(ports, observer, node, cause, cordon));
  const patience = new Patience(request, until);
  const [result] = await runTasks(ports, observer, [{ ...manualTask(node, cause), remembered: [cause] }], {
    until,
    patience: OUTLASTS_FAILURES,
    timeLeft: (snapshot, decision) => patience.timeLeft(snapshot, decision),
  });
  const others = outOfScope();
  const skipped = others.filter((pod) => pod.deletion && !ignored.has(pod.uid) && !stayReason(pod));
  if (terms.skipsAfterSeconds) for (const pod of skipped) run.out(skippedLine(pod, terms.skipsAfterSeconds));
  if (!result || result.outcome === 'drained' || result.outcome === 'gone') return [];
  if (result.outcome !== 'blocked') return [[headline(result), ...result.notes.map(sentence)].join(': ')];
  const timeout = timeoutText(request);
  // Another request may be draining the node too, and its pods are not this one's concern.
  const late = result.blockers
    .filter(({ object }) => !others.some((pod) => podObject(pod) === object))
    .map((blocker) => ({ object: blocker.object, error: timeoutError(blocker, timeout) }));
  const reasons = patience.gaveUpOn.length > 0 ? patience.gaveUpOn : late;
  const errors = reasons.map(({ error }) => error);
  for (const line of pendingPodLines(node.name, errors, reasons)) run.err(line);
  return errors.length > 0 ? errors : [`global timeout reached: ${timeout}`];
}

/** Writes the record for a node that has only been cordoned, with the cause and kubectl's flags. */
async function record(ports: Ports, observer: Observer, { uid }: Node, cause: Cause, cordon: Cordon): Promise<void> {
  for (;;) {
    const node = observer.nodes.get(uid);
    if (!node) return;
    if (!node.isCordoned) throw new Failure('somebody has uncordoned it');
    const pause = whyPaused(observer.snapshot({ node }));
    if (pause) throw new Failure(explainAll([pause], {}, node.name).map(sentence).join());
    // The runs that have ended are dropped, or a script that repeats the command would fill the record.
    const causes = admit(
      recordedCauses(node).filter((other) => !other.kubectl || isOpen(other)),
      cause,
    );
    // Replace any earlier cordon in the record, but keep `excludedAt`, because our exclusion label may still be on the
    // Node.
    const standing = { ...cordon, excludedAt: node.record?.cordon?.excludedAt };
    const update = updateFor(node, { causes, cordon: standing, isOutOfService: node.taints.some(isOurTaint) });
    const written = update ? await updateNode(ports.kube, update) : node;
    if (written) return observer.nodes.put(written);
    await observer.reread(node);
  }
}

/**
 * Removes the drain from the record, and leaves the node cordoned. When kubectl stops, its evictions stop, so no sweep
 * may carry this drain on.
 */
function withdraw({ ports }: SafeDrain, { uid }: Node, cause: Cause): Promise<void> {
  return observing(ports, (observer) =>
    decidingAfresh(ports, observer, async () => {
      await observer.load({ withMachines: false });
      const node = observer.nodes.get(uid);
      const request = requestOf(cause);
      if (!node || !recordedCauses(node).some((other) => requestOf(other) === request)) return;
      // Like `undo`, this only takes our changes back, so it is allowed during a pause.
      const left = await endDrain(ports, observer, node, { request, staysCordoned: true });
      // Another request's runner looks after the detached pods, and puts back those that it does not want.
      if (!isSurging(recordedCauses(left), observer.snapshot({ node: left }))) await putBackAll(ports, observer, left);
    }),
  );
}

/**
 * A dry run: names the pods in the order of a real drain. With `server`, it also repeats each eviction as a dry run
 * until it would pass.
 */
async function pretend(run: SafeDrain, observer: Observer, { uid, name }: Node, until: number): Promise<string[]> {
  const { request, ports } = run;
  const incoming = [causeOf(request, ports.kube.now())];
  const { leaving } = planDrain(
    observer.snapshot({ node: observer.nodes.get(uid), incoming, contents: observer.contents(name) }),
  );
  const pods = leaving.toSorted((a, b) => orderOf(a) - orderOf(b));
  if (request.dryRun === 'server') return (await Promise.all(pods.map((pod) => askDry(run, pod, until)))).flat();
  for (const { key } of pods) run.out(`evicting pod ${key} (dry run)`);
  return [];
}

async function askDry({ request, ports }: SafeDrain, pod: Pod, until: number): Promise<string[]> {
  const graceSeconds = fullGrace(pod);
  const action: PodAction = request.terms.deletes
    ? { kind: 'delete', pod, graceSeconds, why: 'force' }
    : { kind: 'evict', pod, graceSeconds };
  const { longestPause } = ports;
  const asked = { graceSeconds, budgetVersions: '', isDryRun: true, wasDeletion: request.terms.deletes, longestPause };
  for (;;) {
    const reply = await askPod(ports.kube, action, asked);
    ports.replied?.(action, reply);
    if (reply.kind !== 'budget' && reply.kind !== 'refused') return [];
    if (isLastReply(request, reply)) return [evictionError(pod, reply.said)];
    await sleep(Math.min(reply.retryAt - reply.at, until - Date.now()));
    if (Date.now() >= until) return [evictionError(pod, `global timeout reached: ${timeoutText(request)}`)];
  }
}
