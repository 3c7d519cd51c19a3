import { rollMarksOf, rollOfMark } from '../../decide/facts/nodes.js';
import type { Machine, Node, RollMarks } from '../../model/cluster.js';
import { machineFor } from '../../targets/pairing.js';
import { nodeOfMember } from './replace/index.js';
import { type MarkAction, type NodeFinder, type Scene, whyHeld } from './scene.js';

const FLAGS = ['isShielded', 'isTainted', 'isForCause', 'letsDrain'] as const;

function wantedOnNodes({ key, roll, cluster }: Scene, nodeOf: NodeFinder): Map<Node | undefined, RollMarks> {
  const wanted = new Map<Node | undefined, RollMarks>();
  if (!roll?.terms || roll.isCancelled) return wanted;
  const { treatment, cause } = roll.terms;
  for (const turn of roll.left) {
    const { phase, stop, backOut, replacement } = turn;
    if (replacement?.member) wanted.set(nodeOfMember(replacement.member, cluster.nodes), { key, isShielded: true });
    if (stop?.outcome === 'undone' || backOut || (stop && !phase && treatment === 'replace')) continue;
    // A node that awaits its replacement is still in service.
    const isTainted = phase ? phase === 'launching' : treatment === 'drain' || treatment === 'replace';
    const isForCause = cause !== undefined && phase !== undefined;
    const letsDrain = isForCause && phase !== 'launching';
    if (phase || isTainted)
      wanted.set(nodeOf(turn), { key, isShielded: phase !== undefined, isTainted, isForCause, letsDrain });
  }
  return wanted;
}

/** The writes that give each Node and Machine the marks that it should have now. Taking marks away is always allowed. */
export function markActions(scene: Scene, nodeOf: NodeFinder): MarkAction[] {
  const { key, roll, cluster, machines, unmarkable } = scene;
  const wanted = wantedOnNodes(scene, nodeOf);
  const onNodes = cluster.nodes.flatMap((node): MarkAction[] => {
    const [marks, present] = [wanted.get(node), rollMarksOf(node)];
    const own = present?.key === key ? present : undefined;
    const isRight = FLAGS.every((flag) => !marks?.[flag] === !own?.[flag]);
    return isRight || unmarkable.has(node.uid) || (marks && whyHeld(node, scene))
      ? []
      : [{ kind: 'mark', node, marks }];
  });

  const shielded = new Map(
    [...wanted].flatMap(([node, { isShielded }]) => (node && isShielded ? [[machineFor(node, machines), node]] : [])),
  );
  const retiring = new Set(roll?.left.map(({ replacement }) => replacement?.retiring?.id));
  const markFor = (machine: Machine, mark: 'shield' | 'deleteMark', isWanted: boolean): MarkAction[] => {
    const isRight = isWanted
      ? machine[mark] !== undefined || whyHeld(shielded.get(machine), scene)
      : rollOfMark(machine[mark]) !== key;
    return isRight ? [] : [{ kind: 'mark-machine', machine, mark, key: isWanted ? key : undefined }];
  };
  const onMachines = machines
    .filter(({ uid }) => !unmarkable.has(uid))
    .flatMap((machine) =>
      [
        ...(machine.kind === 'cluster-api' ? markFor(machine, 'shield', shielded.has(machine)) : []),
        ...(machine.deletedAt === undefined ? markFor(machine, 'deleteMark', retiring.has(machine.uid)) : []),
        // The first write changes the Machine, so the second would fail its precondition.
      ].slice(0, 1),
    );
  return [...onNodes, ...onMachines];
}
