import { hasCode } from '../aws/calls.js';
import type { Instance } from '../model/instance.js';
import { SECOND } from '../time.js';
import { sleep, within } from '../wait.js';
import { SAMPLE_SIZE } from './focus.js';
import type { Observer } from './observer.js';
import type { Ports } from './ports.js';
import { isNamedByAddress, likelyNames } from './pure/nearby.js';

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
 * `providerID`, so every Node is listed if a guess fails. Nothing less shows that an instance has no Node here.
 */
export async function locateNodes(
  ports: Ports,
  observer: Observer,
  instanceIds: readonly string[],
  known?: Promise<Instance | undefined>,
): Promise<void> {
  await guessNodes(ports, observer, instanceIds, known);
  if (instanceIds.some((instanceId) => !observer.find({ instanceId }).node)) await observer.readEveryNode();
}

/** Reads the Nodes that have these instances' likely names. `known` saves asking EC2 again. */
export async function guessNodes(
  ports: Ports,
  observer: Observer,
  instanceIds: readonly string[],
  known?: Promise<Instance | undefined>,
): Promise<void> {
  const { nodes, nodeCount } = observer.snapshot();
  const missing = (): string[] => instanceIds.filter((instanceId) => !observer.find({ instanceId }).node);
  if (nodeCount === undefined || missing().length === 0 || missing().length > SAMPLE_SIZE) return;

  await observer.include(missing().flatMap((id) => likelyNames({ id }, nodes)));
  if (missing().length === 0) return;
  const given = await soon(known);
  const asked = given || !nodes.some(isNamedByAddress) ? [] : await describe(ports, missing(), nodeCount);
  await observer.include((given ? [given] : asked).flatMap((instance) => likelyNames(instance, nodes)));
}

/** EC2's answer, for work that can do without it if it fails or is slow. */
export function soon(
  answer: Promise<Instance | undefined> | undefined,
  wait = ANSWERS_WITHIN,
): Promise<Instance | undefined> {
  return within(wait, Promise.resolve(answer)).catch(() => undefined);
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
