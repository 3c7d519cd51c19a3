import { messageOf } from '../errors.js';
import { type Blocker, type Explained, goesWithoutSaying } from '../model/blocker.js';
import type { Snapshot } from '../model/decision.js';
import type { Result } from '../model/result.js';
import { subjectOf, type Task } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { explainAll } from '../text/blockers.js';
import { explainOutage } from '../text/surge.js';
import { rehearsalOf } from './pure/rehearsal.js';

/**
 * Says what report mode would have done. It runs after the hook has been completed, so it delays nothing, and a failed
 * read is only mentioned.
 */
export async function rehearse(
  ports: Ports,
  observer: Observer,
  base: Snapshot,
  task: Task,
): Promise<Pick<Result, 'wouldHave' | 'plan'>> {
  const { node } = base;
  const target = subjectOf(task);
  try {
    if (node) await observer.loadContents(node.name);
    await observer.loadForSurges(base);
  } catch (error) {
    return { wouldHave: [`cannot say what would have been done: ${messageOf(error)}`] };
  }
  const incoming = [...base.incoming, task.hook ?? []].flat();
  // Pretend that EC2's answer is fresh. That is safe, because nothing will be done with it.
  const proof = base.proof && { ...base.proof, checkedAt: ports.kube.now() };
  const { snapshot, drain, deeds } = rehearsalOf({
    ...base,
    incoming,
    proof,
    contents: node && observer.contents(node.name),
  });
  const explained = (blockers: readonly Blocker[]): Explained[] =>
    explainAll(
      blockers.filter((it) => !goesWithoutSaying(it)),
      snapshot,
      target,
    );
  const { tiers, staying, losses } = drain;
  const [blockers, notes] = [explained(drain.blockers), explained(drain.notes)];
  const waits = blockers.map(({ object, reason }) => `waited, because ${object} ${reason}`);
  const all = [...deeds.slice(0, 2), ...waits, ...deeds.slice(2)];
  const nothing = `done nothing${notes[0] ? `, because ${notes[0].object} ${notes[0].reason}` : ''}`;
  return {
    wouldHave: (all.length > 0 ? all : [nothing]).map((deed) => `would have ${deed}`),
    plan: {
      target,
      instanceId: base.instanceId,
      tiers,
      staying,
      losses,
      outages: drain.outages.map(explainOutage),
      blockers,
      notes,
      misfits: [],
    },
  };
}
