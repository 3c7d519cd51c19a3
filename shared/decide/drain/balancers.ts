import type { Config } from '../../config/schema.js';
import type { BalancerReading } from '../../model/balancers.js';
import type { Blocker, Reason } from '../../model/blocker.js';
import type { Node, Pod } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { Cordon } from '../../model/record.js';
import { SECOND } from '../../time.js';
import { DONE, type StageInput, type StageResult, waitsUntil } from './stage.js';

/** Waits for `loadBalancerDelay`. With `waitForLoadBalancers`, it then waits until no balancer lists the node. */
export function leaveBalancers(input: StageInput): StageResult {
  const { snapshot, node, cordon, options } = input;
  const { now, config } = snapshot;
  const since = cordon.excludedAt ?? cordon.at;
  const until = Math.min(since + config.loadBalancerDelay, options.deadline ?? Number.POSITIVE_INFINITY);
  if (now < until && config.loadBalancerDelay > 0)
    return waitsUntil({ kind: 'load-balancer', object: `node/${node.name}`, since, until });
  return config.waitForLoadBalancers ? awaitDeregistration(input) : DONE;
}

function awaitDeregistration({ snapshot, node, cordon, options }: StageInput): StageResult {
  const { now, config, balancerPoll: poll } = snapshot;
  const { answers, nextAt, rejected = {} } = latestReading(snapshot);
  const registration = answers[departureOf(node, cordon)];
  const since = cordon.emptyAt ?? now;
  const where = { object: `node/${node.name}`, since };
  const unasked = Object.entries(rejected).map(
    ([binding, why]): Blocker => ({
      kind: 'balancer-left',
      message: `the group of targetgroupbinding/${binding} cannot be asked: ${why}`,
      ...where,
    }),
  );
  if (registration === null) return { isDone: true, notes: unasked };

  const until = Math.min(since + config.maxDrainTime, options.deadline ?? Number.POSITIVE_INFINITY);
  const message = poll?.failure?.message;
  // A manual drain needs only a kubeconfig, so it does not wait for the balancers when AWS is not set up.
  if (now >= until || poll?.failure?.isNotSetUp)
    return { isDone: true, notes: [{ kind: 'balancer-left', registration, message, ...where }, ...unasked] };

  const known: Reason = registration ? { kind: 'balancer-target', registration, until } : { kind: 'asking-balancers' };
  const asksNow = now >= nextAt && !poll?.isAsking;
  return {
    isDone: false,
    actions: asksNow ? [{ kind: 'check-balancers' }] : [],
    blockers: [message ? { kind: 'balancers-unread', message, until, ...where } : { ...known, ...where }],
    wakeAt: [until, nextAt, ...(asksNow || poll?.isAsking ? [now + SECOND] : [])],
    cordon: { ...cordon, emptyAt: since },
  };
}

/** Combines the shared reading with this process's own, which it may have had no right to store. */
export function latestReading({ now, state, balancerPoll, config }: Snapshot): BalancerReading {
  const readings = [state?.balancers, balancerPoll?.reading].filter((reading) => reading !== undefined);
  const ends = readings
    .map(({ nextAt }) => nextAt)
    .filter((time) => time <= now + 2 * config.timings.balancerClaimLasts);
  const entries = readings.toSorted((a, b) => a.nextAt - b.nextAt).flatMap(({ answers }) => Object.entries(answers));
  // A node that has left every balancer does not come back to one while it is excluded.
  return {
    nextAt: Math.max(0, ...ends),
    answers: Object.fromEntries([...entries, ...entries.filter(([, answer]) => answer === null)]),
    rejected: Object.fromEntries(readings.flatMap(({ rejected = {} }) => Object.entries(rejected))),
  };
}

/**
 * The key for one node's answer. It changes with the exclusion and with the number of pod addresses, so that an older
 * answer does not count.
 */
export function departureOf({ uid }: Node, { excludedAt, podAddresses = [] }: Cordon): string {
  return `${uid}/${excludedAt}/${podAddresses.length}`;
}

/** Records the pods' addresses before the first eviction, because they cannot be read once the pods have gone. */
export function withPodAddresses(cordon: Cordon, leaving: readonly Pod[], { waitForLoadBalancers }: Config): Cordon {
  const known = cordon.podAddresses ?? [];
  const all = new Set([...known, ...(waitForLoadBalancers ? leaving.flatMap(({ addresses }) => addresses) : [])]);
  return all.size > known.length ? { ...cordon, podAddresses: [...all] } : cordon;
}
