import { MINUTE, SECOND } from '../config/duration.js';
import type { Config } from '../config/schema.js';
import { type Decision, decision, type Snapshot } from '../model/decision.js';
import type { Instance } from '../model/instance.js';
import type { Cause } from '../model/record.js';
import { isoTime } from '../text/printable.js';
import { NEW_INSTANCE } from './proof.js';
import { about } from './rules.js';

/** Past its deadline, a hook waits this long for pods that have not been asked to stop. A webhook may refuse for ever. */
export const LAST_CALL = 10 * SECOND;
const LONGEST_HOOK = 48 * 60 * MINUTE;
const SHORTEST_HEARTBEAT_TIMEOUT = 30;
const LONGEST_HEARTBEAT_GAP = 60;

export interface HookFacts {
  readonly group: string;
  readonly since: number;
  readonly occurrence: string;
  /** In seconds. If it is not known, the shortest that Auto Scaling allows is assumed. */
  readonly heartbeatTimeout?: number;
}

export function hookCause({ group, since, occurrence, heartbeatTimeout }: HookFacts, config: Config): Cause {
  const timeout = heartbeatTimeout ?? SHORTEST_HEARTBEAT_TIMEOUT;
  const limit = Math.min(LONGEST_HOOK, 100 * timeout * SECOND);
  const deadline = since + Math.min(config.maxDrainTime, limit - Math.min(MINUTE, limit / 10));
  const heartbeatSeconds = Math.max(1, Math.min(LONGEST_HEARTBEAT_GAP, Math.floor(timeout / 3)));
  return { kind: 'hook', occurrence, state: 'open', since, deadline, group, heartbeatSeconds };
}

/** Also one that was undone: the instance is still going, and its hook must not be left open. */
export function waitingHook(causes: readonly Cause[], { hook }: Pick<Snapshot, 'hook'>): Cause | undefined {
  if (hook !== 'open') return undefined;
  return causes.find(({ kind, state }) => kind === 'hook' && (state === 'open' || state === 'undone'));
}

export function completeHook(cause: Cause | undefined): Decision {
  if (!cause) return decision();
  return decision({ actions: [{ kind: 'complete-hook', group: cause.group ?? '' }], unfinished: ['hook'] });
}

export function holdHook(cause: Cause | undefined, snapshot: Snapshot): Decision {
  const until = cause?.deadline ?? 0;
  if (!cause || snapshot.now >= until) return completeHook(cause);
  const blockers = [about(snapshot, { kind: 'hook-held', until }, cause.since)];
  return decision({ blockers, wakeAt: [until], unfinished: ['hook'] });
}

/** A young instance may yet register and take pods, so its hook waits for the Node. */
export function decideHookWithoutNode(cause: Cause | undefined, snapshot: Snapshot): Decision {
  if (!cause) return decision();
  const { now, proof } = snapshot;
  const mayJoin = !proof || ['running', 'pending', 'unknown'].includes(proof.state);
  const until = Math.min((proof?.instance?.launchedAt ?? cause.since) + NEW_INSTANCE, cause.deadline ?? now);
  if (!mayJoin || now >= until) return completeHook(cause);
  const blockers = [about(snapshot, { kind: 'node-not-joined', until }, cause.since)];
  return decision({ blockers, wakeAt: [until], unfinished: ['hook'] });
}

/** An instance from a warm pool leaves more than once, but starts in between. */
export function hookOccurrence(instance: Instance | undefined): string {
  return instance ? isoTime(instance.launchedAt) : 'unlisted';
}
