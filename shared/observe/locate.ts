import { hasCode } from '../aws/calls.js';
import { isNamedByAddress, likelyNames } from '../decide/nearby.js';
import type { Instance } from '../model/instance.js';
import { SECOND } from '../time.js';
import { sleep, within } from '../wait.js';
import { SAMPLE_SIZE } from './focus.js';
import type { Observer } from './observer.js';
import { isTaggedForOthers } from './ownership.js';
import type { Ports } from './ports.js';

/** Up to this many Nodes, listing them all costs less than waiting for EC2. */
const CHEAP_TO_LIST = 1000;
/**
 * EC2 answers 100 calls at once and then 20 a second, so the calls for 500 warnings are all answered within this time.
 */
const LONGEST_QUEUE = 30 * SECOND;
const LONGEST_PAUSE = 3 * SECOND;
const ANSWERS_WITHIN = 3 * SECOND;

/**
 * Adds the Nodes of these instances to an observer that reads only some Nodes. The server cannot select by
 * `providerID`, so each is read by its likely name, and every Node is listed if a guess fails. `known` saves asking EC2
 * again.
 */
export async function locateNodes(
  ports: Ports,
  observer: Observer,
  instanceIds: readonly string[],
  known?: Promise<Instance | undefined>,
): Promise<void> {
  const { nodes, nodeCount, profile } = observer.snapshot();
  const missing = (): string[] => instanceIds.filter((instanceId) => !observer.find({ instanceId }).node);
  if (nodeCount === undefined || missing().length === 0) return;
  if (missing().length > SAMPLE_SIZE) return observer.readEveryNode();

  await observer.include(missing().flatMap((id) => likelyNames({ id }, nodes)));
  if (missing().length === 0) return;
  const given = await within(ANSWERS_WITHIN, Promise.resolve(known)).catch(() => undefined);
  const asked = given || !nodes.some(isNamedByAddress) ? [] : await describe(ports, missing(), nodeCount);
  const instances = given ? [given] : asked;
  await observer.include(instances.flatMap((instance) => likelyNames(instance, nodes)));

  // Events about other clusters in the account arrive here too, and their instances are not worth a full list.
  const foreign = instances.filter((instance) => isTaggedForOthers(instance, profile.clusterName));
  if (missing().some((id) => !foreign.some((instance) => instance.id === id))) await observer.readEveryNode();
}

/**
 * Returns an empty list if EC2 does not answer. In a large cluster it waits out throttling, because the alternative of
 * hundreds of full lists would swamp the API server.
 */
async function describe({ aws, signal }: Ports, ids: string[], nodeCount: number): Promise<Instance[]> {
  const until = nodeCount > CHEAP_TO_LIST ? Date.now() + LONGEST_QUEUE : 0;
  for (;;) {
    try {
      return (await within(ANSWERS_WITHIN * (until ? 3 : 1), (await aws.ec2()).byIdsOnce(ids, signal))) ?? [];
    } catch (error) {
      if (!hasCode(error, 'RequestLimitExceeded') || Date.now() >= until) return [];
      await sleep(LONGEST_PAUSE * (1 - Math.random() / 2), signal);
    }
  }
}
