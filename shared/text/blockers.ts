import { PLAIN_REACH } from '../config/schema.js';
import { podObject } from '../decide/facts/pods.js';
import type { Refuser } from '../model/attempt.js';
import type { Registration } from '../model/balancers.js';
import type { Blocker, Explained } from '../model/blocker.js';
import { machineOf, type Snapshot } from '../model/decision.js';
import { KEYS, UPSTREAM } from '../names.js';
import { counted, isoTime, quoted, shortened } from '../printable.js';
import { askedBy } from './accounts.js';
import { type Diagnosis, diagnose } from './budgets.js';
import { calendarWords } from './calendar.js';
import { FENCE_OBSTACLES } from './fence.js';
import { sectionFor } from './manual.js';
import {
  fix,
  kubectlArguments,
  look,
  mergePatch,
  override,
  type Remedy,
  type Step,
  spelledOut,
  type Words,
} from './remedy.js';
import { repairWords } from './repair.js';
import { replacingWords } from './replacing.js';
import { surgeWords } from './surge.js';

const LONGEST_MESSAGE = 400;

const RECORD_FAULTS = {
  corrupt: 'has a record that cannot be read',
  foreign: 'has a record that was written for another object',
  newer: 'has a record from a newer drainward',
};

const REFUSALS: Record<Refuser, Words> = {
  webhook: [
    'was refused eviction by a webhook',
    "The pod's operator may be moving it, so drainward keeps asking. If nothing happens, check that operator.",
  ],
  'failed-webhook': [
    'cannot be evicted, because a webhook does not work',
    'Repair the webhook, or set its failurePolicy to Ignore.',
    look('To list the webhooks', 'kubectl', 'get', 'validatingwebhookconfigurations,mutatingwebhookconfigurations'),
  ],
  policy: [
    'was refused eviction by an admission policy',
    "Ask the policy's owner to let it go.",
    look('To list the policies', 'kubectl', 'get', 'validatingadmissionpolicies'),
  ],
  throttling: [
    'waits because the API server is throttling requests',
    'drainward asks again after the delay that the server names.',
  ],
  server: ['was refused eviction', 'Fix the problem that the server names. drainward keeps asking.'],
};

export interface Wording {
  readonly snapshot: Partial<Pick<Snapshot, 'machine' | 'contents'>>;
  /** What drainward's own commands are given. */
  readonly target: string;
  /** kubectl's arguments for the object, if a remedy is to cover more than the blocker's own. */
  readonly objects?: readonly string[];
}

/** Puts a blocker on one line. The remedy comes last, because it may end with a command that people will copy. */
export function sentence({ kind, object, reason, remedy, givesWayAt }: Explained): string {
  const until = givesWayAt ? `, until ${givesWayAt} at the latest` : '';
  return `${object} ${reason}${until}. See ${sectionFor(kind)}. ${remedy}`;
}

function targetOf({ balancer, state }: Registration): string {
  return `${balancer} (${state})`;
}

/** Says who waits for a pod on purpose, if its Machine's controller does. */
function deliberateWait({ by, until }: { by?: string; until?: number }): string {
  return by ? `, and ${by} waits for it${until === undefined ? '' : ` until ${isoTime(until)}`}` : '';
}

export function blockerWords(blocker: Blocker, { snapshot, target, objects }: Wording): Words {
  const machine = machineOf(snapshot);
  const inNamespace = machine?.namespace && !blocker.object.match(/\/.*\//) ? ['-n', machine.namespace] : [];
  const object = objects ?? kubectlArguments(blocker.object);
  const forced = machine?.deletedAt === undefined ? ['drain', target] : ['finish', machine.name];
  const force = (lead: string): Step => override(`As a last resort, ${lead}`, 'drainward', ...forced, '--force');
  const ours = (lead: string, command: string, ...flags: string[]): Step =>
    fix(lead, 'drainward', command, target, ...flags);
  const annotate = (lead: string, change: string): Step =>
    fix(lead, 'kubectl', 'annotate', ...object, change, '--overwrite');
  const editMachine = (lead: string): Step => fix(lead, 'kubectl', 'edit', ...object, ...inNamespace);
  const describe = (lead: string): Step => look(lead, 'kubectl', 'describe', ...object);
  switch (blocker.kind) {
    case 'budget': {
      const { why, remedy, failure } = diagnosisOf(blocker, snapshot);
      const budget = `PodDisruptionBudget ${blocker.budget}`;
      const counts = `${budget} (${blocker.healthy} healthy, ${blocker.desired} needed)`;
      const reason = failure
        ? `is held by ${budget}, which Kubernetes cannot work out: ${shortened(failure, LONGEST_MESSAGE)}`
        : blocker.healthy > blocker.desired
          ? `waits for its turn under ${budget}`
          : `${blocker.isUnready ? 'is unready and ' : ''}is held by ${counts}`;
      // Where a replacement is on its way, or could not start, an override would only take more pods away.
      return [
        reason,
        ...remedy,
        ...(why === 'never-allows' || why === 'sync-failed' ? [force('override the budget')] : []),
      ];
    }
    case 'overlapping-budgets': {
      const [namespace = ''] = blocker.budgets[0]?.split('/') ?? [];
      const names = blocker.budgets.map((key) => key.slice(namespace.length + 1));
      return [
        `is covered by more than one PodDisruptionBudget (${blocker.budgets.join(', ')}), so it cannot be evicted`,
        fix(
          'Narrow their selectors, so that each pod has one budget',
          'kubectl',
          'edit',
          'pdb',
          ...names,
          '-n',
          namespace,
        ),
      ];
    }
    case 'surging':
    case 'surge-delayed':
    case 'replacement-stuck':
    case 'surge-refused':
    case 'not-put-back':
    case 'surge-given-up':
      return surgeWords(blocker, target);
    case 'not-fenced': {
      const [because, ...remedy] = FENCE_OBSTACLES[blocker.why];
      return [`is not fenced, because ${because}${blocker.message ? `: ${blocker.message}` : ''}`, ...remedy];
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
      return [
        'has no controller, so nothing would replace it',
        annotate('If the pod may be lost, mark it as safe to evict', `${UPSTREAM.safeToEvict}=true`),
        force('remove it'),
      ];
    case 'do-not-disrupt':
      return [
        `is marked ${UPSTREAM.doNotDisrupt}${deliberateWait(blocker)}`,
        annotate('If its owner agrees, remove the opt-out', `${UPSTREAM.doNotDisrupt}-`),
        force('override it'),
      ];
    case 'not-safe-to-evict':
      return [
        `is marked ${UPSTREAM.safeToEvict}: "false"`,
        annotate('If its owner agrees, remove the opt-out', `${UPSTREAM.safeToEvict}-`),
        force('override it'),
      ];
    case 'wait-completed':
      return [
        `${blocker.by ? 'is' : 'has asked'} to run to completion${deliberateWait(blocker)}`,
        'Let it run to its end.',
        look(
          'To wait for that',
          'kubectl',
          'wait',
          ...object,
          '--for=jsonpath={.status.phase}=Succeeded',
          '--timeout=1h',
        ),
        force('stop it now'),
      ];
    case 'job-running':
      return [
        'belongs to a Job, and is left to finish',
        `It is evicted at ${isoTime(blocker.givesWayAt)} if it still runs.`,
        force('stop it now'),
      ];
    case 'eviction-refused': {
      const [lead, ...remedy] = REFUSALS[blocker.refusedBy];
      return [`${lead}: ${shortened(blocker.message, LONGEST_MESSAGE)}`, ...remedy];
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
        `It is drained at ${isoTime(blocker.until)}.`,
        ours('To cancel that drain', 'undo'),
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
        "Check its finalizers and the node's runtime, or stop the instance.",
        describe('To see the pod'),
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
    case 'paused': {
      const [isWide, by] = [blocker.scope === 'cluster', askedBy(blocker.asker)];
      const resume = fix('To let drainward work again', 'drainward', 'resume', ...(isWide ? [] : [target]));
      return [`${isWide ? 'is held because the cluster is paused' : 'is paused'}${by}`, resume];
    }
    case 'no-place':
      return [
        'waits for its turn, because as many nodes are out of service as maxVoluntaryDrains allows',
        'Its drain starts when one of them is back in service or gone.',
        ours('To start now', 'drain'),
      ];
    case 'node-updating':
      return [
        'is being updated by the Machine Config Operator',
        'Wait for the update.',
        look('To follow it', 'oc', 'get', 'machineconfigpool'),
      ];
    case 'node-do-not-disrupt':
      return [`is marked ${UPSTREAM.doNotDisrupt}`, ours('Remove the annotation, or drain it', 'drain')];
    case 'node-not-joined':
      return [
        'has no Node yet, but is new enough to join',
        `If no Node appears, its lifecycle hook is completed at ${isoTime(blocker.until)}.`,
      ];
    case 'hook-held':
      if (blocker.isDrained)
        return [
          `is drained, and its instance is terminated when the hook is completed at ${isoTime(blocker.until)}`,
          'Nothing is left to move.',
        ];
      return [
        `is not drained, but its instance will still be terminated when the hook is completed at ${isoTime(blocker.until)}`,
        ours('To move its pods first', 'drain'),
      ];
    case 'machine-hook':
      return [
        `has another owner's ${blocker.stage} hook: ${shortened(blocker.hooks.join(', '), LONGEST_MESSAGE)}`,
        'Only its owner should remove it. Check that controller.',
      ];
    case 'machine-controller':
      return [
        'waits for the machine controller to terminate its instance',
        `Otherwise drainward terminates it at ${isoTime(blocker.until)}.`,
        ours('To do so now', 'finish', '--take-over'),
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
        'The webhook checks the whole Machine at every write.',
        editMachine('Correct the field that it names, such as the providerSpec'),
      ];
    case 'machine-invalid':
      return [
        `no longer validates, so drainward's hook cannot be removed from it: ${shortened(blocker.message, LONGEST_MESSAGE)}`,
        'Once it is deleted and drained, drainward terminates its instance in place of the machine controller.',
        editMachine('Correct the field to avoid that'),
      ];
    case 'drain-rules-unread':
      return [
        `is not drained, because Cluster API's MachineDrainRules cannot be read: ${shortened(blocker.message, LONGEST_MESSAGE)}`,
        'If a permission is missing, an administrator must run install with cluster-api in machineKinds.',
        force('drain without the rules'),
      ];
    case 'node-silent':
      return [
        'is silent, so its kubelet stops no pod and no order can be kept',
        "drainward's hook does not hold such a Machine. Its controller terminates the instance once the budgets allow.",
      ];
    case 'aws-machine-left':
      return [
        'is left behind by its Machine, and nothing will remove its finalizer',
        fix(
          'If EC2 says that its instance is terminated, remove the finalizer',
          ...mergePatch(blocker.object, { metadata: { finalizers: null } }),
        ),
      ];
    case 'machine-paused':
      return [
        'is paused in Cluster API, which halts its deletion',
        'Ask whoever paused the Machine or its Cluster to end the pause.',
      ];
    case 'machine-out-of-reach':
      return [
        `belongs to ${blocker.machine}, which cannot be seen from here`,
        'It may live in a management cluster: work on it there. If it lives here, add its kind to machineKinds and have an administrator run install.',
      ];
    case 'machine-kind-off':
      return [
        `is being deleted, but ${blocker.machineKind} is not in machineKinds`,
        ours('Add that kind to machineKinds, or finish this deletion by hand', 'finish'),
      ];
    case 'machine-hook-held':
      return [
        `is not drained, but drainward's hook will let its Machine's deletion go on at ${isoTime(blocker.until)}`,
        ours('To move its pods in safe order first', 'finish'),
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
        fix('If the autoscaler has restarted, remove it', 'kubectl', 'taint', ...object, `${UPSTREAM.toBeDeleted}-`),
      ];
    case 'mco-rollout-stalled':
      return [
        "is stuck stopping, and so stalls the rollout of the MCO's daemon",
        fix('To clear it, finish the deletion of its Machine', 'drainward', 'finish', blocker.machine),
      ];
    case 'record':
      return [
        RECORD_FAULTS[blocker.fault],
        blocker.fault === 'newer'
          ? 'Upgrade this copy of drainward.'
          : ours('The record is ignored. To remove it', 'undo'),
      ];
    case 'unsealed':
      return blocker.cause === 'fence'
        ? [
            'has a request for a fence that is not sealed, so its instance is not stopped',
            ours('If you mean it, ask again', 'fence'),
          ]
        : [
            `has a record of the cause ${blocker.cause} that is not sealed, so its drain has no deadline and overrides nothing`,
            "An older drainward or the node's kubelet wrote it.",
            ours('If the node must be empty by a certain time, say so', 'drain', '--deadline', '1h'),
          ];
    case 'single-node':
      return ['is the only node of a single-node cluster, which is never drained', 'Its pods have nowhere to go.'];
    case 'last-node':
      return [
        'is the last schedulable node',
        'Add or uncordon another node first.',
        look('To see the others', 'kubectl', 'get', 'nodes'),
      ];
    case 'control-plane':
      return ['is part of the control plane', "Use the platform's own procedure for control-plane nodes."];
    case 'hibernating':
      return ['is stopped along with over half of the workers, as in hibernation', 'Start the instances again.'];
    case 'cluster-api':
      return ['has a Machine that Cluster API is authoritative for', 'Work on the Cluster API Machine instead.'];
    case 'not-deleting':
      return [
        'is not being deleted, and finish never starts a deletion',
        fix('To start one', 'kubectl', 'delete', ...object, ...inNamespace, '--wait=false'),
      ];
    case 'not-ready-elsewhere':
      return [
        `has ${blocker.ready} of the ${counted(blocker.needed, 'Ready pod')} that it had before the drain${blocker.message ? `: ${shortened(blocker.message, LONGEST_MESSAGE)}` : ''}`,
        `${blocker.hasNoRoom ? 'Its replacement has no room: add a node. ' : ''}The roll goes on when they are Ready.`,
        ours('To stop the roll and give the node back instead', 'undo'),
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
        'The roll goes on when it is back.',
        describe('To see why it is not'),
      ];
    case 'node-not-whole':
      return [
        `is back, but still lacks ${shortened(blocker.lacks, LONGEST_MESSAGE)}`,
        'The roll goes on when it has that again.',
        describe('To see the node'),
      ];
    case 'roll-claimed':
      return [
        'is being treated by another copy of this roll, or by one that was interrupted',
        'This copy takes over if that one stops showing signs of life.',
      ];
    case 'roll-delay':
      return ['waits for the delay between nodes', `Its turn comes at ${isoTime(blocker.until)}.`];
    case 'awaiting-replacement':
    case 'replacement-unfit':
    case 'no-owner':
    case 'owner-at-limit':
    case 'owner-busy':
    case 'owner-changing':
    case 'owner-unread':
    case 'another-chosen':
    case 'call-unconfirmed':
    case 'extra-instance':
      return replacingWords(blocker, target);
    case 'outside-window':
    case 'frozen':
    case 'outside-calendar':
    case 'not-rescheduled':
      return calendarWords(blocker, target);
    case 'bad-condition':
    case 'storm':
    case 'not-repaired':
    case 'awaiting-reboot':
    case 'fault-remains':
    case 'left-for-repair':
      return repairWords(blocker, target);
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
        'Its replacement will finish the unmounts.',
        'A sweep protects such plugins from the autoscaler.',
      ];
    case 'volume-left':
      return [
        `still had volume ${blocker.volume} attached when the wait ended`,
        'drainward did not force the volume off.',
        describe('To see why it stayed'),
      ];
    case 'bad-order':
      return [
        `has ${KEYS.order}: ${quoted(blocker.value)}, which is ignored`,
        'Use a whole number, or first, applications, critical, node-services or last.',
      ];
  }
}

export function diagnosisOf(
  { object, budget: key }: Blocker & { kind: 'budget' },
  { contents }: Wording['snapshot'],
): Partial<Diagnosis> & { remedy: Remedy; failure?: string } {
  const pod = contents?.pods.find((each) => podObject(each) === object);
  const budget = contents?.budgets.find((each) => each.key === key);
  if (!pod || !budget) return { remedy: ['It is evicted as soon as the budget has room.'] };
  return { ...diagnose(pod, budget, contents?.studies?.get(key)), failure: budget.failure };
}

/** Without a configuration, the commands in the remedies get no flags. */
export function explainAll(
  blockers: readonly Blocker[],
  snapshot: Partial<Pick<Snapshot, 'machine' | 'contents' | 'config'>>,
  target: string,
): Explained[] {
  return blockers.map((blocker) => {
    const [reason, ...remedy] = blockerWords(blocker, { snapshot, target });
    return {
      kind: blocker.kind,
      object: blocker.object,
      reason,
      ...spelledOut(remedy, snapshot.config?.reach ?? PLAIN_REACH),
      docs: sectionFor(blocker.kind),
      why: blocker.kind === 'budget' ? diagnosisOf(blocker, snapshot).why : undefined,
      refusedBy: 'refusedBy' in blocker ? blocker.refusedBy : undefined,
      since: isoTime(blocker.since),
      givesWayAt: 'givesWayAt' in blocker && blocker.givesWayAt !== undefined ? isoTime(blocker.givesWayAt) : undefined,
    };
  });
}
