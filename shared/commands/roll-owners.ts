import { about } from '../decide/facts/subject.js';
import { isTransient, messageOf } from '../errors.js';
import type { Blocker } from '../model/blocker.js';
import type { Node } from '../model/cluster.js';
import { type Member, type NodeOwner, ownerObject } from '../model/owner.js';
import { EXIT, type Report } from '../model/report.js';
import type { Result } from '../model/result.js';
import type { RollStatus, Terms } from '../model/roll.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { findOwners, OWNERS } from '../owners/index.js';
import { obstacleTo, zoneToLaunchIn } from '../roll/pure/capacity.js';
import { explainAll } from '../text/blockers.js';
import { howItIsReplaced } from '../text/replacing.js';
import { refused } from './targets.js';

// What the nodes' owners have to say before a roll begins.

export interface Selection {
  readonly nodes: Node[];
  readonly refusals: Result[];
  readonly notes: string[];
}

/** Leaves out the nodes that are ending, and with `--outdated` those that are not known to be. */
export async function byOwners(
  ports: Ports,
  observer: Observer,
  named: readonly Node[],
  { treatment, outdated }: Terms,
): Promise<Selection> {
  const selection: Selection = { nodes: [], refusals: [], notes: [] };
  if (named.length === 0 || (treatment !== 'replace' && !outdated)) return { ...selection, nodes: [...named] };
  const owners = await findOwners(ports, observer, named, { compares: outdated });
  const memberOf = ({ uid, instanceId }: Node): Member | undefined => {
    const owner = owners.get(uid);
    return owner && 'address' in owner ? owner.members.find((member) => member.instanceId === instanceId) : undefined;
  };
  // An owner with several sets of Machines can lose only those of its oldest.
  for (const node of named.toSorted((a, b) => (memberOf(a)?.set ?? 0) - (memberOf(b)?.set ?? 0))) {
    const owner = owners.get(node.uid) ?? { refusal: '' };
    const leaveOut = (why: string): number => selection.notes.push(`node/${node.name} is left out, because ${why}.`);
    const snapshot = observer.snapshot({ node });
    if ('address' in owner) {
      const { isOutdated = 'its owner does not list it' } = memberOf(node) ?? {};
      if (!outdated || isOutdated === true) selection.nodes.push(node);
      else if (isOutdated) leaveOut(`it is not known whether it is outdated: ${isOutdated}`);
    } else if (owner.isEnding) leaveOut(owner.refusal);
    else if (treatment !== 'replace') leaveOut(`it is not known whether it is outdated: ${owner.refusal}`);
    else
      selection.refusals.push(
        refused(node.name, about(snapshot, { kind: 'no-owner', message: owner.refusal }), snapshot),
      );
  }
  return selection;
}

/** Adds to a dry run's report who owns each node, how it would be replaced, and what stands in the way of that. */
export async function foretellReplacements(
  ports: Ports,
  observer: Observer,
  nodes: readonly Node[],
  report: Report & { roll: RollStatus },
): Promise<Report> {
  const found = await findOwners(ports, observer, nodes);
  const ownerOf = (name: string): NodeOwner | undefined => {
    const owner = found.get(nodes.find((node) => node.name === name)?.uid ?? '');
    return owner && 'address' in owner ? owner : undefined;
  };
  const blockers: Blocker[] = [];
  for (const owner of new Set(nodes.flatMap(({ name }) => ownerOf(name) ?? []))) {
    const own = nodes.filter(({ name }) => ownerOf(name) === owner);
    const denial = await OWNERS[owner.address.kind].tryRights(ports, owner).then(
      () => undefined,
      (error: unknown) => (isTransient(error) ? Promise.reject(error) : messageOf(error)),
    );
    const [member] = owner.members.filter(({ instanceId }) => instanceId === own[0]?.instanceId);
    const grown = { ...owner, size: owner.size + 1, counted: owner.counted + 1 };
    const obstacle = obstacleTo({ kind: 'grow' }, owner) ?? obstacleTo({ kind: 'shrink', member }, grown);
    const since = ports.kube.now();
    if (obstacle) blockers.push({ ...obstacle, object: ownerObject(owner.address), since });
    if (denial) blockers.push({ kind: 'owner-unread', message: denial, object: `node/${own[0]?.name}`, since });
  }
  const left = report.roll.left.map((turn) => {
    const owner = ownerOf(turn.name);
    return owner
      ? { ...turn, owner: ownerObject(owner.address), how: howItIsReplaced(owner, zoneToLaunchIn(owner, turn.zone)) }
      : turn;
  });
  const roll = { ...report.roll, left, blockers: explainAll(blockers, observer.snapshot(), '') };
  return { ...report, roll, exitCode: blockers.length > 0 ? EXIT.blocked : report.exitCode };
}
