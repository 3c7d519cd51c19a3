import { instanceIdOf } from '../api/objects.js';
import type { Balancer } from '../aws/balancers.js';
import { stateAt } from '../aws/balancers.js';
import { CLUSTER_TAGS } from '../builders/nodes.js';
import type { Evidence } from './evidence.js';

export function balancersDrainFirst(evidence: Evidence): string[] {
  const { aws, history, settings } = evidence;
  if (!settings.waitForLoadBalancers) return [];
  const completions = aws.calls.filter(
    ({ action, outcome, targets }) =>
      action === 'CompleteLifecycleAction' && outcome === 'ok' && targets[0]?.state === 'running',
  );
  return completions.flatMap(({ targets: [instance], time }) => {
    const name = history.at('nodes', time).find((node) => instanceIdOf(node) === instance?.id)?.metadata.name;
    if (!name || evidence.deadlinesOn(name, time).some(({ deadline }) => deadline <= time + 5)) return [];
    const addresses = history
      .changes('pods')
      .filter(({ object }) => object.spec?.nodeName === name && object.metadata.deletionTimestamp)
      .map(({ object }) => object.status?.podIP);
    const isOurs = ({ tags }: Balancer): boolean => Object.keys(tags).every((key) => key in CLUSTER_TAGS);
    return [...aws.balancers.values()]
      .filter(
        (balancer) =>
          isOurs(balancer) &&
          balancer.targets.some(
            (target) => [instance?.id, ...addresses].includes(target.id) && stateAt(balancer, target, time) !== 'gone',
          ),
      )
      .map(
        (balancer) =>
          `the hook of ${instance?.id} was completed with time left, while ${balancer.name} still had a target there`,
      );
  });
}
