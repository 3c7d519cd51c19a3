import { nameOf } from '../../decide/targets.js';
import { BadInput } from '../../errors.js';
import type { Request } from '../../events/request.js';
import { pathOf } from '../../kubernetes/paths.js';
import { setClusterBrake } from '../../kubernetes/state.js';
import type { Node } from '../../model/cluster.js';
import { plainResult, type Result } from '../../model/result.js';
import { KEYS } from '../../names.js';
import { isoTime } from '../../text/printable.js';
import type { Observer } from '../observer.js';
import type { Ports } from '../ports.js';
import { type Accepted, loadTargets, refused } from './subjects.js';

export async function requestBrake(ports: Ports, observer: Observer, { action, targets }: Request): Promise<Accepted> {
  const isOn = action === 'pause';
  const subjects = await loadTargets(observer, targets);
  const snapshot = observer.snapshot();
  const bare = subjects.find(({ node }) => !node);
  if (bare)
    throw new BadInput(
      `${nameOf(bare)} has no Node to keep the brake on. Use ${action} with no target, for the cluster.`,
    );
  if (snapshot.profile.mode === 'report') {
    return {
      results: [refused('cluster', { kind: 'report-mode', object: 'the cluster', since: snapshot.now }, snapshot)],
      jobs: [],
    };
  }
  const resultOf = (target: string, hasChanged: boolean, stillHeld: string[] = []): Result => {
    const message = !isOn && stillHeld.length > 0 ? `still paused: ${stillHeld.join(', ')}` : undefined;
    if (hasChanged) return plainResult(target, isOn ? 'paused' : 'resumed', message);
    return plainResult(target, 'nothing', message ?? (isOn ? 'it is paused already' : 'it is not paused'));
  };
  if (subjects.length === 0) {
    const pausedNodes = snapshot.nodes
      .filter(({ pausedAt }) => pausedAt !== undefined)
      .map(({ name }) => `node/${name}`);
    return { results: [resultOf('cluster', await setClusterBrake(ports.kube, isOn), pausedNodes)], jobs: [] };
  }
  const wider = snapshot.state?.pausedAt === undefined ? [] : ['the cluster'];
  const nodes = subjects.flatMap(({ node }) => node ?? []);
  const results = await Promise.all(
    nodes.map(async (node) => resultOf(node.name, await setNodeBrake(ports, node, isOn), wider)),
  );
  return { results, jobs: [] };
}

export async function setNodeBrake({ kube }: Ports, node: Node, isOn: boolean): Promise<boolean> {
  if ((node.pausedAt !== undefined) === isOn) return false;
  const annotations = { [KEYS.paused]: isOn ? isoTime(kube.now()) : null };
  await kube.patch(pathOf('nodes', node), { metadata: { uid: node.uid, annotations } });
  return true;
}
