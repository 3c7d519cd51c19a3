import { hasCondition, isDaemonSetPod, isReady, type Node } from '../api/objects.js';
import type { Pool } from '../pools/pool.js';
import { type Evidence, LAG_MS, recordOf } from './evidence.js';
import { leftOn } from './pod-classes.js';
import { during, type Roll, rollsIn } from './roll-rules.js';

/** A roll may have the nodes of several pools. This gives each with only those of one. */
function rollsOn(evidence: Evidence, pool: Pool): Roll[] {
  const isOwn = (name: string): boolean =>
    evidence.history.changes('nodes', name)[0]?.object.metadata.labels?.pool === pool.options.name;
  return rollsIn(evidence)
    .map((roll) => ({ ...roll, nodes: roll.nodes.filter(isOwn) }))
    .filter(({ treatment, nodes }) => treatment === 'replace' && nodes.length > 0);
}

function isWhole(evidence: Evidence, { metadata: { name } }: Node, time: number): boolean {
  const daemons = evidence.history.at('pods', time).filter((pod) => pod.spec?.nodeName === name && isDaemonSetPod(pod));
  return (
    evidence.around('nodes', name, time).some((node) => hasCondition(node, 'Ready')) &&
    daemons.every(({ metadata }) =>
      evidence.around('pods', `${metadata.namespace}/${metadata.name}`, time).some(isReady),
    )
  );
}

/** At each cordon, the pool must have gained a whole node for this one, and for each that it has taken before. */
export function replacementsComeBeforeDrains(evidence: Evidence): string[] {
  return evidence.pools.flatMap((pool) =>
    rollsOn(evidence, pool).flatMap((roll) => {
      const cordons = evidence.writes.filter(
        ({ resource, name = '', body, receivedAt }) =>
          resource === 'nodes' &&
          roll.nodes.includes(name) &&
          during(roll, receivedAt) &&
          JSON.stringify(body).includes('"unschedulable":true') &&
          recordOf({ metadata: {}, ...(body as object) }).causes?.every(({ kind, deadline }) =>
            deadline
              ? Date.parse(deadline) > receivedAt + 600_000
              : ['manual', 'rebalance', 'unhealthy'].includes(kind ?? ''),
          ),
      );
      return cordons.flatMap(({ name, receivedAt: time }) => {
        const nodes = evidence.history.at('nodes', time);
        const isOut = (other: string): boolean =>
          other === name || nodes.every(({ metadata, spec }) => metadata.name !== other || spec?.unschedulable);
        const taken = new Set(
          cordons.filter((it) => it.receivedAt <= time).flatMap((it) => (it.name && isOut(it.name) ? it.name : [])),
        );
        const fresh = pool.launched.flatMap(({ instanceId, at }) =>
          at < roll.from
            ? []
            : (evidence.liveNodeOf(instanceId, time) ?? evidence.liveNodeOf(instanceId, time + LAG_MS) ?? []),
        );
        const whole = fresh.filter((node) => isWhole(evidence, node, time));
        return whole.length < taken.size ? [`${name} was cordoned before it had a whole replacement`] : [];
      });
    }),
  );
}

/** How much larger drainward has made the pool by that time. */
function growthOf({ resizes }: Pool, count = resizes.length): number {
  return resizes.slice(0, count).reduce((sum, { by, change }) => sum + (by === 'autoscaler' ? 0 : change), 0);
}

export function oneExtraForEachNode(evidence: Evidence): string[] {
  return evidence.pools.flatMap((pool) =>
    pool.resizes.flatMap(({ at, by, change }, index) => {
      const rolls = rollsOn(evidence, pool).filter((roll) => roll.from <= at && at <= roll.until + LAG_MS);
      const most = rolls.reduce((sum, roll) => sum + Math.min(roll.most, roll.nodes.length), 0);
      const growth = growthOf(pool, index + 1);
      const { name } = pool.options;
      if (by === 'drainward' && Math.abs(change) > 1) return [`${name} had its size changed by ${change} at once`];
      return by === 'drainward' && change > 0 && growth > most
        ? [`${name} had ${growth} extra instances, for ${most} nodes`]
        : [];
    }),
  );
}

export function ownersEndAtTheirSize(evidence: Evidence): string[] {
  return evidence.pools.flatMap((pool) => {
    const growth = growthOf(pool);
    const isHeld = rollsOn(evidence, pool).some(
      ({ until, hasReplacement }) => hasReplacement && until === Number.POSITIVE_INFINITY,
    );
    const isExcused = growth === -1 && evidence.settings.mayEndShort?.includes(pool.options.name);
    return growth === 0 || isHeld || isExcused
      ? []
      : [`${pool.options.name} ended ${Math.abs(growth)} too ${growth > 0 ? 'large' : 'small'}`];
  });
}

/** An instance may go if it is a roll's node or has come during the roll, and only once it is drained. */
export function onlyChosenNodesAreRetired(evidence: Evidence): string[] {
  return evidence.pools.flatMap((pool) =>
    pool.retired.flatMap(({ instanceId, at }) => {
      const node = evidence.liveNodeOf(instanceId, at);
      const name = node?.metadata.name ?? instanceId;
      const launchedAt = pool.launched.find((each) => each.instanceId === instanceId)?.at ?? 0;
      if (
        !rollsOn(evidence, pool).some(
          (roll) => roll.from <= at && (roll.nodes.includes(name) || launchedAt >= roll.from),
        )
      )
        return [`${name} was retired, and no roll had chosen it`];
      return node ? leftOn(evidence, name, at).map((key) => `${name} was retired before ${key} had gone`) : [];
    }),
  );
}
