import type { Refuser } from '../model/attempt.js';
import type { Registration } from '../model/balancers.js';
import type { Blocker, Explained } from '../model/blocker.js';
import { machineOf, type Snapshot } from '../model/decision.js';
import { KEYS, UPSTREAM } from '../names.js';
import { counted, isoTime, quoted, shellWord, shortened } from '../printable.js';
import { FENCE_OBSTACLES } from './fence.js';
import { sectionFor } from './manual.js';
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
    "The pod's operator may be moving it, so drainward keeps asking. If nothing happens, check that operator.",
  ],
  'failed-webhook': [
    'cannot be evicted, because a webhook does not work',
    'Repair the webhook, or set its failurePolicy to Ignore: kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations',
  ],
  policy: [
    'was refused eviction by an admission policy',
    "Ask the policy's owner to let it go: kubectl get validatingadmissionpolicies",
  ],
  throttling: [
    'waits because the API server is throttling requests',
    'drainward asks again after the delay that the server names.',
  ],
  server: ['was refused eviction', 'Fix the problem that the server names. drainward keeps asking.'],
};

/** Remedies build their commands from these parts, which are already quoted for a shell. */
interface Context {
  readonly target: string;
  /** This command would override the budgets and opt-outs that hold the pods. */
  readonly force: string;
  /** This is kubectl's flag for the Machine's namespace. */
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
    docs: sectionFor(blocker.kind),
    refusedBy,
    since: isoTime(blocker.since),
    givesWayAt,
  };
}

/** Puts a blocker on one line. The remedy comes last, because it may end with a command that people will copy. */
export function sentence({ kind, object, reason, remedy, givesWayAt }: Explained): string {
  const until = givesWayAt ? `, until ${givesWayAt} at the latest` : '';
  return `${object} ${reason}${until}. See ${sectionFor(kind)}. ${remedy}`;
}

/** Turns a name such as `pod/shop/web-1` into kubectl's arguments. */
function kubectlArguments(object: string): string {
  const [kind = '', first = '', second] = object.split('/').map(shellWord);
  return second === undefined ? `${kind} ${first}` : `${kind} ${second} -n ${first}`;
}

function targetOf({ balancer, state }: Registration): string {
  return `${balancer} (${state})`;
}

/** Says who waits for a pod on purpose, if its Machine's controller does. */
function deliberateWait({ by, until }: { by?: string; until?: number }): string {
  return by ? `, and ${by} waits for it${until === undefined ? '' : ` until ${isoTime(until)}`}` : '';
}

function words(blocker: Blocker, { target, force, namespaceFlag }: Context): [reason: string, remedy: string] {
  const object = kubectlArguments(blocker.object);
  switch (blocker.kind) {
    case 'budget': {
      const held = `is held by PodDisruptionBudget ${blocker.budget} (${blocker.healthy} healthy, ${blocker.desired} needed)`;
      return blocker.isUnready
        ? [`is unready and ${held}`, 'Repair the pods, or set unhealthyPodEvictionPolicy: AlwaysAllow on the budget.']
        : [held, `It is evicted once another replica is Ready. Add a replica, or override the budget: ${force}`];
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
        `Fix that error, or wait until ${isoTime(blocker.until)}, when drainward goes on without an answer.`,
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
      return [
        `is marked ${UPSTREAM.doNotDisrupt}${deliberateWait(blocker)}`,
        `Remove the annotation, or override it: ${force}`,
      ];
    case 'not-safe-to-evict':
      return [`is marked ${UPSTREAM.safeToEvict}: "false"`, `Remove the annotation, or override it: ${force}`];
    case 'wait-completed':
      return [
        `${blocker.by ? 'is' : 'has asked'} to run to completion${deliberateWait(blocker)}`,
        `Wait for it, or stop it now: ${force}`,
      ];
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
        `It is drained at ${isoTime(blocker.until)}. To cancel that drain: drainward undo ${target}`,
      ];
    case 'node-unwritable':
      return [
        `cannot be written: ${shortened(blocker.message, LONGEST_MESSAGE)}`,
        'Fix whatever refuses the write. If the node cannot be cordoned, its pods are still told to stop just before the deadline.',
      ];
    case 'node-deleted':
      return [
        'has no Node, but may still run the pods of one that was deleted',
        `If its kubelet registers again by ${isoTime(blocker.until)}, the drain goes on.`,
      ];
    case 'record-full':
      return [
        'has more maintenance notices than its record can hold, so only the earliest are kept',
        'Look for the later ones in the AWS Health Dashboard.',
      ];
    case 'namespace-terminating':
      return [
        'is in a namespace that is being deleted',
        'The namespace controller will delete the pod. If it does not, check that controller.',
      ];
    case 'terminating':
      return [`is stopping, with grace until ${isoTime(blocker.endsAt)}`, 'Wait for the pod to stop.'];
    case 'outlives-deadline':
      return [
        `was stopping already, and will outlive the deadline unless it ends by itself: its grace lasts until ${isoTime(blocker.endsAt)}`,
        `A kubelet keeps the first grace that it hears, so no deletion can shorten it. Have the application exit before ${isoTime(blocker.deadline)}.`,
      ];
    case 'unmounting':
      return [
        'is a node service, and stays until the volumes of the pods that have left are unmounted',
        `The wait ends at ${isoTime(blocker.until)}. If nothing moves, check the CSI driver.`,
      ];
    case 'settling':
      return [
        'has only just been cordoned, so a pod may still be on its way to it',
        'This clears by itself within two seconds.',
      ];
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
      return [
        'may still be a load balancer target',
        `Wait until ${isoTime(blocker.until)}, when loadBalancerDelay ends.`,
      ];
    case 'paused':
      return blocker.scope === 'cluster'
        ? ['is held because the cluster is paused', 'To let drainward work again: drainward resume']
        : ['is paused', `To let drainward work again: drainward resume ${target}`];
    case 'no-place':
      return [
        'waits for its turn, because as many nodes are out of service as maxVoluntaryDrains allows',
        `Its drain starts when one of them is back in service or gone. To start now: drainward drain ${target}`,
      ];
    case 'node-updating':
      return ['is being updated by the Machine Config Operator', 'Wait for the update: oc get machineconfigpool'];
    case 'node-do-not-disrupt':
      return [`is marked ${UPSTREAM.doNotDisrupt}`, `Remove the annotation, or drain it: drainward drain ${target}`];
    case 'node-not-joined':
      return [
        'has no Node yet, but is new enough to join',
        `If no Node appears, its lifecycle hook is completed at ${isoTime(blocker.until)}.`,
      ];
    case 'hook-held':
      return [
        `is not drained, but its instance will still be terminated when the hook is completed at ${isoTime(blocker.until)}`,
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
        `Otherwise drainward terminates it at ${isoTime(blocker.until)}. To do so now: drainward finish ${target} --take-over`,
      ];
    case 'finalizers':
      return [
        `is kept by other owners' finalizers: ${shortened(blocker.finalizers.join(', '), LONGEST_MESSAGE)}`,
        'Only their owners should remove them. Check those controllers.',
      ];
    case 'instance-unconfirmed':
      return blocker.state === 'unknown'
        ? [
            'has an instance that EC2 does not list, which does not prove that it was terminated',
            'Check the AWS region and account in use.',
          ]
        : [`has an instance that EC2 calls ${blocker.state}`, 'Wait for EC2 to confirm that it is down.'];
    case 'foreign-instance':
      return [
        "points at an instance without this cluster's tag",
        "Check clusterName and the instance's tags, or terminate the instance yourself.",
      ];
    case 'managed-instance':
      return [
        'has an instance that EKS Auto Mode owns, and that nobody else can terminate',
        'Wait for EKS to end it, or ask AWS Support.',
      ];
    case 'machine-unwritable':
      return [
        `cannot be written: ${shortened(blocker.message, LONGEST_MESSAGE)}`,
        `The webhook checks the whole Machine at every write. Correct the field that it names, such as the providerSpec: kubectl edit ${object}${namespaceFlag}`,
      ];
    case 'machine-invalid':
      return [
        `no longer validates, so drainward's hook cannot be removed from it: ${shortened(blocker.message, LONGEST_MESSAGE)}`,
        `Once it is deleted and drained, drainward terminates its instance in place of the machine controller. To avoid that, correct the field: kubectl edit ${object}${namespaceFlag}`,
      ];
    case 'drain-rules-unread':
      return [
        `is not drained, because Cluster API's MachineDrainRules cannot be read: ${shortened(blocker.message, LONGEST_MESSAGE)}`,
        `If a permission is missing, run drainward install with cluster-api in machineKinds. To drain without the rules: ${force}`,
      ];
    case 'node-silent':
      return [
        'is silent, so its kubelet stops no pod and no order can be kept',
        "drainward's hook does not hold such a Machine. Its controller terminates the instance once the budgets allow.",
      ];
    case 'aws-machine-left':
      return [
        'is left behind by its Machine, and nothing will remove its finalizer',
        `If EC2 says that its instance is terminated: kubectl patch ${object} --type=merge -p '{"metadata":{"finalizers":null}}'`,
      ];
    case 'machine-paused':
      return [
        'is paused in Cluster API, which halts its deletion',
        'Ask whoever paused the Machine or its Cluster to end the pause.',
      ];
    case 'machine-out-of-reach':
      return [
        `belongs to ${blocker.machine}, which cannot be seen from here`,
        'It may live in a management cluster: work on it there. If it lives here, add its kind to machineKinds and run drainward install.',
      ];
    case 'machine-kind-off':
      return [
        `is being deleted, but ${blocker.machineKind} is not in machineKinds`,
        `Add that kind to machineKinds, or finish this deletion by hand: drainward finish ${target}`,
      ];
    case 'machine-hook-held':
      return [
        `is not drained, but drainward's hook will let its Machine's deletion go on at ${isoTime(blocker.until)}`,
        `To move its pods in safe order first: drainward finish ${target}`,
      ];
    case 'stays-cordoned':
      return [
        'stays cordoned, because it is being deleted or replaced',
        'The deletion cannot be cancelled, and any pod that landed there would end with the instance.',
      ];
    case 'other-drainer':
      return [
        `is also being drained by ${blocker.drainer === 'karpenter' ? 'Karpenter' : 'somebody else, probably its managed node group'}`,
        'That drain has its own order and time limit. drainward leaves its taints and labels alone.',
      ];
    case 'stale-taint':
      return [
        'still has the taint of a scale-down that the autoscaler has given up',
        `If the autoscaler has restarted, remove it: kubectl taint ${object} ${UPSTREAM.toBeDeleted}-`,
      ];
    case 'mco-rollout-stalled':
      return [
        "is stuck stopping, and so stalls the rollout of the MCO's daemon",
        `To clear it, finish the deletion of its Machine: drainward finish ${shellWord(blocker.machine)}`,
      ];
    case 'record':
      return [
        RECORD_FAULTS[blocker.fault],
        blocker.fault === 'newer'
          ? 'Upgrade this copy of drainward.'
          : `The record is ignored. To remove it: drainward undo ${target}`,
      ];
    case 'unsealed':
      return blocker.cause === 'fence'
        ? [
            'has a request for a fence that is not sealed, so its instance is not stopped',
            `If you mean it, ask again: drainward fence ${target}`,
          ]
        : [
            `has a record of the cause ${blocker.cause} that is not sealed, so its drain has no deadline and overrides nothing`,
            `An older drainward or the node's kubelet wrote it. If the node must be empty by a certain time, say so: drainward drain ${target} --deadline 1h`,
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
      if (blocker.awaits === 'removal')
        return [
          `stays cordoned, because its instance is ending: ${blocker.message}`,
          'The roll goes on a minute after the Node has gone.',
        ];
      if (blocker.awaits === 'heartbeat')
        return [
          `may be ending, and AWS cannot be asked: ${shortened(blocker.message, LONGEST_MESSAGE)}`,
          'The roll goes on at a new boot id, or at a heartbeat from a minute after the command ended.',
        ];
      return [
        blocker.awaits === 'reboot' ? 'has not reported a new boot id yet' : 'is not Ready yet',
        `The roll goes on when it is back. To see why it is not: kubectl describe ${object}`,
      ];
    case 'out-of-scope':
      return [
        blocker.by === 'causes'
          ? `is left alone, because the key causes says to ignore ${blocker.cause}`
          : 'is left alone, because it does not match nodeSelector',
        `To let drainward act, change ${blocker.by} in the configuration.`,
      ];
    case 'report-mode':
      if (blocker.cause)
        return [
          `is left alone, because the key causes says only to report ${blocker.cause}`,
          'To let drainward act, remove that entry from the configuration.',
        ];
      return [
        'is left alone, because the mode is report',
        'To let drainward act, set mode: enforce in the configuration.',
      ];
    case 'returned':
      return [
        'landed on the cordoned node as a replacement, and is not evicted again',
        'To keep it off cordoned nodes, narrow its tolerations or remove its nodeName.',
      ];
    case 'csi-plugin-evicted':
      return [
        'is a CSI plugin that somebody else has evicted',
        'Its replacement will finish the unmounts. To protect it from the autoscaler in future: drainward sweep',
      ];
    case 'volume-left':
      return [
        `still had volume ${blocker.volume} attached when the wait ended`,
        `drainward did not force the volume off. To see why it stayed: kubectl describe ${object}`,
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
