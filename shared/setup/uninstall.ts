import { isNotSetUp } from '../aws/calls.js';
import { hasNewerRecord, pausedNodes } from '../decide/facts/pause.js';
import { nameOf } from '../decide/facts/subject.js';
import { isHeld } from '../decide/index.js';
import { Failure, messageOf, Refused } from '../errors.js';
import { keepGuards } from '../guards/index.js';
import { unless } from '../kubernetes/answer.js';
import { setNodePause } from '../kubernetes/nodes.js';
import { pathOf } from '../kubernetes/paths.js';
import type { WireObject } from '../kubernetes/wire.js';
import { MANAGED_BY, STATE } from '../names.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { withoutAffinity } from '../openshift/mco-affinity.js';
import { findExtras } from '../owners/extras.js';
import { decideUndo } from '../reconcile/pure/undo.js';
import { undoSubject } from '../reconcile/undo.js';
import { affinityChange, type Change, type Proposal, refuseDuringUpgrade } from './change.js';
import { clusterGroups } from './groups.js';
import { describePart, type InstalledObject, manifests, satisfies } from './manifests.js';
import { powersOf } from './permissions.js';

/** The account's rights go last, so that an `uninstall` that fails half-way leaves the functions able to work. */
const REMOVAL_ORDER: readonly InstalledObject['resource'][] = [
  'configmaps',
  'secrets',
  'serviceaccounts',
  'namespaces',
  'validatingadmissionpolicybindings',
  'validatingadmissionpolicies',
  'rolebindings',
  'roles',
  'clusterrolebindings',
  'clusterroles',
];

/** Works out what `uninstall` would change, and writes nothing. */
export async function proposeUninstall(
  ports: Ports,
  observer: Observer,
  { skipsHookCheck }: { skipsHookCheck: boolean },
): Promise<Proposal> {
  const { kube } = ports;
  await observer.load({ withMachines: true });
  await refuseDuringUpgrade(kube);
  if (!skipsHookCheck) await refuseWhileHooked(ports, observer);
  const [extra] = await findExtras(ports, { evenIfCarried: true });
  if (extra) throw new Refused(`${extra.object} ${extra.reason}, and only its roll knows of it. ${extra.remedy}`);
  const guards = await keepGuards(ports, observer, { isRemoving: true, isDry: true });
  if (guards.problems[0]) throw new Failure(guards.problems[0]);
  const unguard = async (): Promise<void> => {
    const [problem] = (await keepGuards(ports, observer, { isRemoving: true })).problems;
    if (problem) throw new Failure(problem);
  };
  const affinity = await affinityChange(kube, 'remove the node affinity from', withoutAffinity);
  const changes = [
    ...markChanges(ports, observer),
    ...(guards.notes.length > 0
      ? [{ text: guards.notes.map((note) => note.replace(/^would /, '')).join(', '), make: unguard }]
      : []),
    ...(affinity ? [affinity] : []),
    ...(await removals(ports)),
  ];
  return { changes, notes: [] };
}

async function refuseWhileHooked(ports: Ports, observer: Observer): Promise<void> {
  const groups = await clusterGroups(ports, observer).catch((error: unknown) => {
    if (!isNotSetUp(error)) throw error;
    throw new Refused(
      `Cannot tell whether drainward's lifecycle hook still exists. ${messageOf(error)}\nIf it is gone, give --skip-hook-check.`,
    );
  });
  const hooked = groups.filter(({ hook }) => hook).map(({ name }) => name);
  if (hooked.length === 0) return;
  throw new Refused(
    `The hook ${ports.config.hookName} still exists on ${hooked.join(', ')}, and nobody would complete it. Destroy the stack, or delete the hook, first.`,
  );
}

function markChanges(ports: Ports, observer: Observer): Change[] {
  return observer.subjects().flatMap((subject): Change[] => {
    const { node, machine } = subject;
    if (hasNewerRecord(subject)) {
      throw new Refused(`${nameOf(subject)} has a record from a newer drainward. Uninstall with that one.`);
    }
    const update = node && decideUndo(node, { forgets: true, isMachineDeleting: machine?.deletedAt !== undefined });
    if (update?.record || (!update && node?.record?.cordon)) {
      throw new Refused(`The MCO is updating node/${node?.name}, so it cannot be uncordoned. Try again afterwards.`);
    }
    const isMarked = update || isHeld(node) || machine?.record || machine?.recordFault;
    const undo = {
      text: `undo ${nameOf(subject)}${update?.cordon === false ? ', and uncordon it' : ''}`,
      make: () => undoSubject(ports, observer, subject, { forgets: true }),
    };
    const resume = pausedNodes(node ? [node] : []).map((paused) => ({
      text: `resume ${paused.name}`,
      make: () => setNodePause(ports.kube, paused, undefined),
    }));
    return [...(isMarked ? [undo] : []), ...resume];
  });
}

async function removals({ kube, config }: Ports): Promise<Change[]> {
  const parts = manifests({ hasPolicies: true, withToken: true, powers: powersOf(config, []) });
  const ordered = parts.toSorted((a, b) => REMOVAL_ORDER.indexOf(a.resource) - REMOVAL_ORDER.indexOf(b.resource));
  const changes = ordered.map(async (part): Promise<Change[]> => {
    const path = pathOf(part.resource, part.manifest.metadata);
    const { metadata } = (await kube.find<WireObject>(path)) ?? {};
    const isOurs = satisfies(metadata?.labels, MANAGED_BY) || metadata?.name === STATE.name;
    if (!metadata || !isOurs || metadata.deletionTimestamp) return [];
    return [{ text: `delete ${describePart(part)}`, make: () => kube.delete(path).catch(unless(404)) }];
  });
  return (await Promise.all(changes)).flat();
}
