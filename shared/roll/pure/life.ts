import type { Reason } from '../../model/blocker.js';
import type { Machine } from '../../model/cluster.js';
import type { Instance, Membership } from '../../model/instance.js';
import type { Life } from '../../model/roll.js';
import { MINUTE } from '../../time.js';

/** An instance that is shutting down sends no heartbeat for this long. */
const OUTLIVES_SHUTDOWN = MINUTE;
const GROUP_TAG = 'aws:autoscaling:groupName';

export interface Witnesses {
  readonly machine?: Machine;
  readonly instance?: Instance;
  readonly membership?: Membership;
  /** Why EC2 or Auto Scaling gave no answer. */
  readonly failures: { readonly ec2?: string; readonly autoScaling?: string };
}

/** One witness is enough to show that an instance is ending, but it takes all of them to show that it lives. */
export function lifeOf({ machine, instance, membership, failures }: Witnesses): Life {
  if (machine?.deletedAt !== undefined) return { kind: 'ending', message: 'its Machine is being deleted' };
  if (instance?.state === 'shutting-down' || instance?.state === 'terminated')
    return { kind: 'ending', message: `EC2 says that it is ${instance.state}` };
  const lifecycle = membership?.state ?? '';
  if (lifecycle.includes('Terminat')) return { kind: 'ending', message: `Auto Scaling says that it is ${lifecycle}` };
  if (/^(Warmed|ReplacingRootVolume)/.test(lifecycle) || (instance && instance.state !== 'running'))
    return { kind: 'down' };
  if (!instance) return { kind: 'unknown', message: failures.ec2 ?? 'EC2 lists no instance for it' };
  return failures.autoScaling && instance.tagKeys.includes(GROUP_TAG)
    ? { kind: 'unknown', message: failures.autoScaling }
    : { kind: 'alive' };
}

/** A Node stays Ready for most of a minute after its instance has begun to end, so being Ready is no evidence. */
export function whyNotAlive(
  life: Life,
  signs: { readonly hasRebooted: boolean; readonly heartbeatAt: number; readonly commandEndedAt: number },
): Reason | undefined {
  if (life.kind === 'ending') return { kind: 'node-not-back', awaits: 'removal', message: life.message };
  if (life.kind !== 'unknown') return life.kind === 'down' ? { kind: 'node-not-back', awaits: 'ready' } : undefined;
  const lives = signs.hasRebooted || signs.heartbeatAt >= signs.commandEndedAt + OUTLIVES_SHUTDOWN;
  return lives ? undefined : { kind: 'node-not-back', awaits: 'heartbeat', message: life.message };
}
