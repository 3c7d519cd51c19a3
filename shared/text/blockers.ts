import type { Refuser } from '../model/attempt.js';
import type { Registration } from '../model/balancers.js';
import type { Blocker, Explained } from '../model/blocker.js';
import { machineOf, type Snapshot } from '../model/decision.js';
import { KEYS, UPSTREAM } from '../names.js';
import { counted, isoTime, quoted, shellWord, shortened } from '../printable.js';
import { FENCE_OBSTACLES } from './fence.js';
import { surgeWords } from './surge.js';

const LONGEST_MESSAGE = 400;

const RECORD_FAULTS = {
  corrupt: 'has a record that cannot be read',
  foreign: 'has a record that was written for another object',
  newer: 'has a record from a newer drainward',
};

const REFUSALS: Record<Refuser, readonly [lead: string, remedy: string]> = {
  webhook: [
    'was refused eviction by a webhook',
    'Its operator may be moving it, so it is asked again. If nothing happens, check that operator.',
  ],
  'failed-webhook': [
    'cannot be evicted, because a webhook does not work',
    'Repair the webhook, or set its failurePolicy to Ignore: kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations',
  ],
  policy: [
    'was refused eviction by an admission policy',
    "Ask the policy's owner to let it go: kubectl get validatingadmissionpolicies",
  ],
  throttling: ['waits because the API server is throttling requests', 'It is asked again when the server says so.'],
  server: ['was refused eviction', 'Clear the cause that the server names. The eviction is tried again.'],
};

/** The parts of the commands that a remedy offers, each ready for a shell. */
interface Context {
  readonly target: string;
  /** The command that would override the pods' objections. */
  readonly force: string;
  /** Where the Machine is. */
  readonly namespaceFlag: string;
}

function explain(blocker: Blocker, context: Context): Explained {
  const [reason, remedy] = words(blocker, context);
  const givesWayAt =
    'givesWayAt' in blocker && blocker.givesWayAt !== undefined ? isoTime(blocker.givesWayAt) : undefined;
  const refusedBy = 'refusedBy' in blocker ? blocker.refusedBy : undefined;
  return {
    kind: blocker.kind,
    object: blocker.object,
    reason,
    remedy,
    refusedBy,
    since: isoTime(blocker.since),
    givesWayAt,
  };
}

export function sentence({ object, reason, remedy, givesWayAt }: Explained): string {
  return `${object} ${reason}${givesWayAt ? `, until ${givesWayAt} at the latest` : ''}. ${remedy}`;
}

/** `pod/shop/web-1` as kubectl's arguments. */
function kubectlArguments(object: string): string {
  const [kind = '', first = '', second] = object.split('/').map(shellWord);
  return second === undefined ? `${kind} ${first}` : `${kind} ${second} -n ${first}`;
}

function targetOf({ balancer, state }: Registration): string {
  return `${balancer} (${state})`;
}

function words(blocker: Blocker, { target, force, namespaceFlag }: Context): [reason: string, remedy: string] {
  const object = kubectlArguments(blocker.object);
  switch (blocker.kind) {
    case 'budget': {
      const held = `is held by PodDisruptionBudget ${blocker.budget} (${blocker.healthy} healthy, ${blocker.desired} needed)`;
      return blocker.isUnready
        ? [`is unready and ${held}`, 'Repair the pods, or set unhealthyPodEvictionPolicy: AlwaysAllow on the budget.']
        : [held, `It goes when another replica is ready. Add one, or override the budget: ${force}`];
    }
    case 'overlapping-budgets':
      return [
        `is covered by more than one PodDisruptionBudget (${blocker.budgets.join(', ')}), so it cannot be evicted`,
        'Change the selectors so that one budget covers the pod.',
      ];
    case 'surging':
    case 'surge-delayed':
    case 'replacement-stuck':
    case 'surge-refused':
    case 'not-put-back':
    case 'surge-given-up':
      return surgeWords(blocker, target);
    case 'not-fenced': {
      const [because, remedy] = FENCE_OBSTACLES[blocker.why];
      return [`is not fenced, because ${because}${blocker.message ? `: ${blocker.message}` : ''}`, remedy];
    }
    case 'stop-ends-instance':
      return [
        'has an instance that Auto Scaling or Karpenter may terminate once it is stopped',
        'Do not count on starting it again.',
      ];
    case 'asking-balancers':
      return ['waits for the load balancers to say whether it has left them', 'Wait for their answer.'];
    case 'balancer-target':
      return [
        `is still a target of ${targetOf(blocker.registration)}`,
        `The wait ends at ${isoTime(blocker.until)}. If it does not begin to drain, check the balancer's controller.`,
      ];
    case 'balancers-unread':
      return [
        `may still be a load balancer target, but the balancers cannot be asked: ${shortened(blocker.message, LONGEST_MESSAGE)}`,
        `Clear that, or wait until ${isoTime(blocker.until)}.`,
      ];
    case 'balancer-left':
      return [
        blocker.registration
          ? `was still a target of ${targetOf(blocker.registration)} when the wait ended`
          : `may still be a load balancer target: ${shortened(blocker.message ?? 'the wait ended before the balancers answered', LONGEST_MESSAGE)}`,
        'Its open connections end with the instance.',
      ];
    case 'bare-pod':
      return ['has no controller, so nothing would replace it', `Delete it yourself, or accept the loss: ${force}`];
    case 'do-not-disrupt':
      return [`is marked ${UPSTREAM.doNotDisrupt}`, `Remove the annotation, or override it: ${force}`];
    case 'not-safe-to-evict':
      return [`is marked ${UPSTREAM.safeToEvict}: "false"`, `Remove the annotation, or override it: ${force}`];
    case 'wait-completed':
      return ['has asked to run to completion', `Wait for it, or stop it now: ${force}`];
    case 'eviction-refused': {
      const [lead, remedy] = REFUSALS[blocker.refusedBy];
      return [`${lead}: ${shortened(blocker.message, LONGEST_MESSAGE)}`, remedy];
    }
    case 'eviction-unanswered':
      return ['has had no answer to its eviction yet', 'A webhook may take up to 30 seconds. Wait for it.'];
    case 'eviction-deferred':
      return [
        'has not been told to stop, although its eviction was accepted',
        'A webhook, such as pod-graceful-drain, has put the deletion off. Wait for it, or check that webhook.',
      ];
    case 'just-resumed':
      return [
        'waits for any change to its maintenance that came while drainward was paused',
        `The drain goes on at ${isoTime(blocker.until)}.`,
      ];
    case 'put-off':
      return [
        'was uncordoned, so its drain for maintenance is put off for as long as possible',
        `It is drained at ${isoTime(blocker.until)}. To call that off: drainward undo ${target}`,
      ];
    case 'node-unwritable':
      return [
        `cannot be written: ${shortened(blocker.message, LONGEST_MESSAGE)}`,
        'Clear what refuses the write. Without a cordon, each pod is told to stop at its last moment.',
      ];
    case 'node-deleted':
      return [
        'has lost its Node, but its pods may still run',
        `If its kubelet registers again by ${isoTime(blocker.until)}, the drain goes on.`,
      ];
    case 'record-full':
      return [
        'has more notices than its record can hold, so only the earliest are kept',
        'Look for the later ones in the AWS Health Dashboard.',
      ];
    case 'namespace-terminating':
      return ['is in a namespace that is being deleted', 'The namespace controller deletes it. Check that it runs.'];
    case 'terminating':
      return [`is stopping, with grace until ${isoTime(blocker.endsAt)}`, 'Wait for it.'];
    case 'settling':
      return ['has only just been cordoned, so the scheduler may still bind a pod to it', 'Wait two seconds.'];
    case 'wedged':
      return [
        'is still there long after its grace ended',
        `Check its finalizers and the node's runtime (kubectl describe ${object}), or stop the instance.`,
      ];
    case 'volume': {
      const error = blocker.error ? ` (${shortened(blocker.error, LONGEST_MESSAGE)})` : '';
      return [
        `still has volume ${blocker.volume} attached${error}`,
        `The wait ends at ${isoTime(blocker.until)}. If nothing moves, check the CSI driver.`,
      ];
    }
    case 'load-balancer':
      return ['may still be a load balancer target', `loadBalancerDelay ends at ${isoTime(blocker.until)}.`];
    case 'paused':
      return blocker.scope === 'cluster'
        ? ['is held because the cluster is paused', 'Release the brake: drainward resume']
        : ['is paused', `Release the brake: drainward resume ${target}`];
    case 'no-place':
      return [
        'waits for a place: maxVoluntaryDrains nodes are out of service',
        `It starts when one is uncordoned or gone. To start now: drainward drain ${target}`,
      ];
    case 'node-updating':
      return ['is being updated by the Machine Config Operator', 'Wait for the update: oc get machineconfigpool'];
    case 'node-do-not-disrupt':
      return [`is marked ${UPSTREAM.doNotDisrupt}`, `Remove the annotation, or drain it: drainward drain ${target}`];
    case 'node-not-joined':
      return ['has no Node yet, but is new enough to join', `Its hook is completed at ${isoTime(blocker.until)}.`];
    case 'hook-held':
      return [
        `is not drained, but its instance still goes when the hook is completed at ${isoTime(blocker.until)}`,
        `To move its pods first: drainward drain ${target}`,
      ];
    case 'machine-hook':
      return [
        `has another owner's ${blocker.stage} hook: ${shortened(blocker.hooks.join(', '), LONGEST_MESSAGE)}`,
        'Only its owner should remove it. Check that controller.',
      ];
    case 'machine-controller':
      return [
        'waits for the machine controller to terminate its instance',
        `drainward takes over at ${isoTime(blocker.until)}. To do so now: drainward finish ${target} --take-over`,
      ];
    case 'finalizers':
      return [
        `is kept by other owners' finalizers: ${shortened(blocker.finalizers.join(', '), LONGEST_MESSAGE)}`,
        'Only their owners should remove them. Check those controllers.',
      ];
    case 'instance-unconfirmed':
      return blocker.state === 'unknown'
        ? ['has an instance that EC2 does not list, which proves nothing', 'Check the AWS region and account in use.']
        : [`has an instance that EC2 calls ${blocker.state}`, 'Wait for EC2 to confirm that it is down.'];
    case 'foreign-instance':
      return [
        "points at an instance without this cluster's tag",
        'Check clusterName and the tags, or terminate it yourself.',
      ];
    case 'managed-instance':
      return [
        'has an instance that EKS Auto Mode owns, and that nobody else can terminate',
        'Wait for EKS to end it, or ask AWS Support.',
      ];
    case 'machine-unwritable':
      return [
        `cannot be written: ${shortened(blocker.message, LONGEST_MESSAGE)}`,
        `The webhook judges the whole Machine. Correct what it names, such as the providerSpec: kubectl edit ${object}${namespaceFlag}`,
      ];
    case 'machine-paused':
      return [
        'is paused in Cluster API, which halts its deletion',
        'Ask whoever paused it or its Cluster to lift that.',
      ];
    case 'machine-out-of-reach':
      return [
        `belongs to ${blocker.machine}, which cannot be seen from here`,
        'It may live in a management cluster: work on it there. If it lives here, add its kind to machineKinds and run drainward install.',
      ];
    case 'machine-kind-off':
      return [
        `is being deleted, but ${blocker.machineKind} is not in machineKinds`,
        `Add it there, or finish this one by hand: drainward finish ${target}`,
      ];
    case 'machine-hook-held':
      return [
        `is not drained, but our hook lets its Machine's controller go on at ${isoTime(blocker.until)}`,
        `To move its pods in safe order first: drainward finish ${target}`,
      ];
    case 'stays-cordoned':
      return [
        'stays cordoned, because it is being deleted or replaced',
        'That cannot be called off, and any pod that landed there would end with the instance.',
      ];
    case 'other-drainer':
      return [
        `is also being drained by ${blocker.drainer === 'karpenter' ? 'Karpenter' : 'somebody else, probably its managed node group'}`,
        'That drain keeps an order and a time limit of its own. drainward leaves its marks alone.',
      ];
    case 'stale-taint':
      return [
        'still has the taint of a scale-down that the autoscaler has given up',
        `If the autoscaler has restarted, remove it: kubectl taint ${object} ${UPSTREAM.toBeDeleted}-`,
      ];
    case 'mco-rollout-stalled':
      return [
        "is stuck stopping, and so stalls the rollout of the MCO's daemon",
        `Finishing its Machine clears it: drainward finish ${shellWord(blocker.machine)}`,
      ];
    case 'record':
      return [
        RECORD_FAULTS[blocker.fault],
        blocker.fault === 'newer' ? 'Upgrade this drainward.' : `It is ignored. To remove it: drainward undo ${target}`,
      ];
    case 'single-node':
      return ['is the only node of a single-node cluster, which is never drained', 'Its pods have nowhere to go.'];
    case 'last-node':
      return ['is the last schedulable node', 'Add or uncordon another node first.'];
    case 'control-plane':
      return ['is part of the control plane', "Use the platform's own procedure for control-plane nodes."];
    case 'hibernating':
      return ['is stopped along with over half of the workers, as in hibernation', 'Start the instances again.'];
    case 'cluster-api':
      return ['has a Machine that Cluster API is authoritative for', 'Work on the Cluster API Machine instead.'];
    case 'not-deleting':
      return [
        'is not being deleted, and finish never starts a deletion',
        `To start one: oc delete ${object}${namespaceFlag}`,
      ];
    case 'not-ready-elsewhere':
      return [
        `has ${blocker.ready} of the ${counted(blocker.needed, 'Ready pod')} that it had before the drain${blocker.message ? `: ${shortened(blocker.message, LONGEST_MESSAGE)}` : ''}`,
        `The roll goes on when they are Ready. To give the node back instead, stop the roll and run: drainward undo ${target}`,
      ];
    case 'node-not-back':
      return [
        blocker.awaits === 'reboot' ? 'has not reported a new boot id yet' : 'is not Ready yet',
        `The roll goes on when it is back. To see why it is not: kubectl describe ${object}`,
      ];
    case 'out-of-scope':
      return [
        blocker.by === 'causes'
          ? `is left alone, because causes says to ignore ${blocker.cause}`
          : 'is left alone, because it does not match nodeSelector',
        `Change ${blocker.by} in the configuration to act.`,
      ];
    case 'report-mode':
      if (blocker.cause)
        return [
          `is left alone, because causes says only to report ${blocker.cause}`,
          'Take that out of the configuration to act.',
        ];
      return ['is left alone, because the mode is report', 'Set mode: enforce in the configuration to act.'];
    case 'returned':
      return [
        'landed on the cordoned node as a replacement, and is not chased',
        'Narrow its tolerations or its nodeName.',
      ];
    case 'csi-plugin-evicted':
      return [
        'is a CSI plugin that somebody else has evicted',
        'Its replacement finishes the unmounts. drainward sweep guards it for the next time.',
      ];
    case 'volume-left':
      return [
        `still had volume ${blocker.volume} attached when the wait ended`,
        `Nothing was forced. See why: kubectl describe ${object}`,
      ];
    case 'bad-order':
      return [
        `has ${KEYS.order}: ${quoted(blocker.value)}, which is ignored`,
        'Use a whole number, or first, applications, critical, node-services or last.',
      ];
  }
}

export function explainAll(
  blockers: readonly Blocker[],
  snapshot: Pick<Snapshot, 'machine'>,
  target: string,
): Explained[] {
  const machine = machineOf(snapshot);
  const command = machine?.deletedAt === undefined ? `drain ${shellWord(target)}` : `finish ${shellWord(machine.name)}`;
  const namespaceFlag = machine?.namespace ? ` -n ${shellWord(machine.namespace)}` : '';
  return blockers.map((blocker) =>
    explain(blocker, { target: shellWord(target), force: `drainward ${command} --force`, namespaceFlag }),
  );
}
