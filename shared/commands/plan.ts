import { isSchedulable } from '../decide/facts/nodes.js';
import { instanceOf, nameOf } from '../decide/facts/subject.js';
import { whyPaused, whyReadOnly } from '../decide/index.js';
import type { Request } from '../events/request.js';
import { readClaims, readVolumeTerms } from '../kubernetes/claims.js';
import type { Kube } from '../kubernetes/client.js';
import { pathOf } from '../kubernetes/paths.js';
import { readPod } from '../kubernetes/read-pod.js';
import type { WirePod } from '../kubernetes/wire.js';
import type { Node, Pod } from '../model/cluster.js';
import type { Misfit, Plan } from '../model/plan.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { loadForOutages } from '../preview/forecast.js';
import { demandOf, estimateMisfits, usedByNode } from '../preview/pure/fit.js';
import { planDrain } from '../preview/pure/plan.js';
import { unrestrained } from '../preview/pure/preview.js';
import { whyNotDrain } from '../targets/refusals.js';
import { explainAll } from '../text/blockers.js';
import { explainOutage } from '../text/surge.js';
import { causeFor, loadTargets } from './targets.js';

export async function plan(ports: Ports, observer: Observer, request: Request): Promise<Plan[]> {
  const subjects = await loadTargets(observer, request);
  const nodes = subjects.flatMap(({ node }) => node ?? []);
  observer.expect(nodes.map(({ name }) => name));
  const cause = causeFor(request, observer.snapshot());
  await loadForOutages(observer, nodes, cause);
  const claims = nodes.flatMap(({ name }) => observer.contents(name).pods.flatMap((pod) => pod.claims));
  const volumesByClaim = new Map(await readClaims(ports.kube, claims));

  const drafts = subjects.map((subject) => {
    const { node } = subject;
    const actual = observer.snapshot({
      // The deadline counts from this moment, so the rest of the plan does too, however long the reading took.
      now: cause.since,
      node,
      incoming: [cause],
      alsoLeaving: nodes.map(({ name }) => name),
      contents: node && observer.contents(node.name, { volumesByClaim }),
    });
    const refusal = node && whyNotDrain(cause, node, nodes, actual);
    const held = node && !refusal ? (whyReadOnly(actual) ?? whyPaused(actual)) : undefined;
    return {
      subject,
      actual,
      refusal,
      held,
      // Plan as if nothing were paused or in report mode, because people want a plan most just before they change that.
      drain: planDrain(refusal ? { ...actual, contents: undefined, incoming: [] } : unrestrained(actual)),
    };
  });
  const leaving = drafts.flatMap(({ drain }) => drain.leaving).filter(({ owner, deletion }) => owner && !deletion);
  const misfits = await findMisfits(ports.kube, leaving, nodes, observer.nodes.items, volumesByClaim);

  return drafts.map(
    ({ subject, actual, refusal, held, drain: { tiers, staying, losses, outages, blockers, notes } }) => {
      const target = nameOf(subject);
      return {
        target,
        instanceId: instanceOf(subject),
        refusal: refusal && explainAll([refusal], actual, target)[0],
        tiers,
        staying,
        losses,
        outages: outages.map(explainOutage),
        blockers: explainAll(held ? [held, ...blockers] : blockers, actual, target),
        notes: explainAll(notes, actual, target),
        misfits: misfits.filter(({ pod }) => pod.node === target).map(({ pod, why }) => ({ pod: pod.key, why })),
      };
    },
  );
}

async function findMisfits(
  kube: Kube,
  pods: readonly Pod[],
  targets: readonly Node[],
  all: readonly Node[],
  volumesByClaim: ReadonlyMap<string, string | undefined>,
): Promise<{ pod: Pod; why: Misfit }[]> {
  if (pods.length === 0) return [];
  const { items } = await kube.list(pathOf('pods'), (wire: WirePod) => demandOf(readPod(wire)));
  const nodes = all.filter((node) => !targets.includes(node) && isSchedulable(node));
  return estimateMisfits(pods, {
    nodes,
    used: usedByNode(items),
    termsByClaim: await readVolumeTerms(kube, volumesByClaim),
  });
}
