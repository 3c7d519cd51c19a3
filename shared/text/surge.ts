import type { SurgeReason } from '../model/blocker.js';
import type { ForetoldOutage, Outage } from '../model/plan.js';
import { KEYS, UPSTREAM } from '../names.js';
import { shortened } from '../printable.js';
import { fix, fixLocally, type Words } from './remedy.js';

const LONGEST_MESSAGE = 400;

function whyNotSurged(hindrance: NonNullable<ForetoldOutage['hindrance']>): string {
  switch (hindrance.kind) {
    case 'no-deployment':
      return 'only the pods of a Deployment can be surged';
    case 'opted-out':
      return `its annotation ${KEYS.surge} forbids it`;
    case 'recreate':
      return 'its Recreate strategy forbids a second copy';
    case 'no-max-surge':
      return 'its maxSurge of 0 forbids an extra pod';
    case 'paused':
      return 'its Deployment is paused';
    case 'scaled-to-zero':
      return 'its Deployment is scaled to zero';
    case 'same-node':
      return 'its replacement could land on the same node, because it tolerates the cordon or names the node';
    case 'never-move':
      return `${hindrance.object} says that it must never be moved, and the pod does not have the annotation ${KEYS.surge}: "true"`;
    case 'single-node-volume':
      return `only one node at a time can mount ${hindrance.object}`;
    case 'selects-hash':
      return `${hindrance.object} selects on ${UPSTREAM.templateHash}, which a surged pod loses`;
    case 'unsettled':
      return 'its Deployment is rolling out or short of Ready pods, so a surge would wait until it has settled';
    case 'has-survivor':
      return `its Deployment has other Ready pods, so only the annotation ${KEYS.surge}: "true" would have it surged`;
    case 'stalls':
      return hindrance.message;
    case 'unread':
      return `its namespace could not be read${hindrance.message ? `: ${shortened(hindrance.message, LONGEST_MESSAGE)}` : ''}`;
  }
}

export function explainOutage({ workload, pods, services, heldBy, hindrance }: ForetoldOutage): Outage {
  return {
    workload,
    pods: pods.map(({ key }) => key).sort(),
    services,
    heldBy,
    surgeWouldPrevent: !hindrance,
    whyNot: hindrance && whyNotSurged(hindrance),
  };
}

export function outageSentence({ workload, services, heldBy, whyNot }: Outage): string {
  const clients = services ? ` It is all that serves ${services.join(' and ')}.` : '';
  const held = heldBy ? `, so PodDisruptionBudget ${heldBy} holds the drain` : '';
  return `${workload} would be left with no Ready pod${held}. ${whyNot ? `--surge would not prevent that: ${whyNot}` : '--surge would prevent that'}.${clients}`;
}

export function surgeWords(blocker: SurgeReason, target: string): Words {
  switch (blocker.kind) {
    case 'surging':
      return ['waits for its replacement to be Ready on another node', 'Wait for the replacement to start.'];
    case 'surge-delayed':
      return blocker.why === 'max-surge'
        ? [
            "waits for another pod's surge, because its Deployment's maxSurge allows no more",
            'Wait until that pod has been replaced.',
          ]
        : [
            'cannot be surged while its Deployment is rolling out or short of Ready pods',
            'Wait for the Deployment, or repair it.',
            fix('To go on without a surge, turn the key surge off and drain again', 'drainward', 'drain', target),
          ];
    case 'replacement-stuck':
      return [
        `has a replacement that cannot start: ${shortened(blocker.message, LONGEST_MESSAGE)}`,
        'Make room for the replacement, or repair it.',
        fix('To give up and keep the old pod', 'drainward', 'undo', target),
      ];
    case 'surge-refused':
      return [
        `cannot be surged: ${shortened(blocker.message, LONGEST_MESSAGE)}`,
        'The functions may surge only once an administrator has run install with surge: true.',
        fixLocally('To surge with your own rights instead', 'drain', target, '--surge'),
      ];
    case 'not-put-back':
      return [
        `cannot be given back to its ReplicaSet: ${shortened(blocker.message, LONGEST_MESSAGE)}`,
        'Fix whatever refuses the write. Until then, no controller looks after the pod.',
      ];
    case 'surge-given-up':
      return [
        'had no Ready replacement in time, so it leaves without one',
        'Its workload may be down until the replacement starts.',
      ];
  }
}
