import { activePause, pausedNodes } from '../decide/facts/pause.js';
import { nameOf } from '../decide/facts/subject.js';
import { BadInput } from '../errors.js';
import type { Request } from '../events/request.js';
import { noteBrake } from '../history/entries.js';
import { unless } from '../kubernetes/answer.js';
import { setNodePause } from '../kubernetes/nodes.js';
import type { Pause } from '../kubernetes/pauses.js';
import { noteResume, setClusterPause } from '../kubernetes/state.js';
import { plainResult, type Result } from '../model/result.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { whyNotSetPause } from '../targets/refusals.js';
import { decidingAgain } from '../wait.js';
import { type Accepted, askerOf, loadTargets, refused } from './targets.js';

export async function requestPause(
  ports: Ports,
  observer: Observer,
  { action, ...choice }: Request,
): Promise<Accepted> {
  const { kube } = ports;
  const isOn = action === 'pause';
  const [subjects, asker] = await Promise.all([
    loadTargets(observer, { ...choice, withStaleTwins: true }),
    isOn ? askerOf(ports, choice) : undefined,
  ]);
  const snapshot = observer.snapshot();
  const pause = isOn ? { since: snapshot.now, asker } : undefined;
  /** Sets or ends the pause of one target, and then notes that in the history. */
  const change = async (
    target: string,
    standing: Pause | undefined,
    write: () => Promise<boolean>,
  ): Promise<boolean> => {
    const hasChanged = await decidingAgain(kube.signal, write);
    const noted = pause ?? standing;
    if (hasChanged && noted) await noteBrake(ports, 'pause', target, noted, isOn ? undefined : 'resumed');
    return hasChanged;
  };
  const bare = subjects.find(({ node }) => !node);
  if (bare)
    throw new BadInput(
      `${nameOf(bare)} has no Node on which to record a pause. Use ${action} with no target, for the cluster.`,
    );
  const refusal = whyNotSetPause(snapshot);
  if (refusal) return { results: [refused('cluster', refusal, snapshot)], tasks: [] };
  const resultOf = (target: string, hasChanged: boolean, stillHeld: string[] = []): Result => {
    const message = !isOn && stillHeld.length > 0 ? `still paused: ${stillHeld.join(', ')}` : undefined;
    if (hasChanged) return plainResult(target, isOn ? 'paused' : 'resumed', message);
    return plainResult(target, 'nothing', message ?? (isOn ? 'it is paused already' : 'it is not paused'));
  };
  if (subjects.length === 0) {
    const narrower = pausedNodes(snapshot.nodes).map(({ name }) => `node/${name}`);
    return {
      results: [
        resultOf(
          'cluster',
          await change('cluster', activePause(snapshot), () => setClusterPause(kube, pause)),
          narrower,
        ),
      ],
      tasks: [],
    };
  }
  const wider = activePause(snapshot) ? ['the cluster'] : [];
  const nodes = subjects.flatMap(({ node }) => node ?? []);
  // The end of the pause is noted first, so that no runner sees the one without the other. It is only a precaution.
  if (!isOn && pausedNodes(nodes).length > 0)
    await decidingAgain(kube.signal, () => noteResume(kube)).catch(unless(403));
  const results = await Promise.all(
    nodes.map(async (node) =>
      resultOf(node.name, await change(node.name, activePause({ node }), () => setNodePause(kube, node, pause)), wider),
    ),
  );
  return { results, tasks: [] };
}
