import pLimit from 'p-limit';
import { MOST_FILTER_VALUES } from '../aws/calls.js';
import type { Ec2, Reading } from '../aws/ec2.js';
import { instanceOf, placesOf, type Subject } from '../decide/facts/subject.js';
import { isGuarded, isLeaving } from '../decide/index.js';
import { Failure, messageOf } from '../errors.js';
import { groupBy } from '../group.js';
import type { Profile } from '../model/cluster.js';
import type { Instance, Membership } from '../model/instance.js';
import type { Observer } from '../observe/observer.js';
import { commonCluster } from '../observe/ownership.js';
import type { Ports } from '../observe/ports.js';
import { counted } from '../printable.js';
import { allInOrder } from '../wait.js';

const MOST_AT_ONCE = 3;

/** What EC2 and Auto Scaling say of the cluster's instances. */
export interface Fleet {
  instances?: Map<string, Instance>;
  /** The instances of zones for which EC2 gave no answer. */
  unread?: ReadonlySet<string>;
  memberships: Map<string, Membership>;
  /** The instances that may be waiting for our hook. */
  waiting: Set<string>;
  problems: string[];
}

/** Fills `fleet` step by step, so that what was learnt before a failure is used. */
export async function readFleet(
  ports: Ports,
  observer: Observer,
  subjects: readonly Subject[],
  fleet: Fleet,
): Promise<void> {
  const { aws, signal } = ports;
  if (!subjects.some(instanceOf)) return;
  // Auto Scaling is asked even if EC2 fails, because a hook that waits needs nothing from EC2.
  const reading = readInstances(await aws.ec2(), observer.snapshot().profile, subjects, signal);
  const noted = reading.then(({ instances, unread }) => Object.assign(fleet, { instances, unread }));
  const readGroups = (): Promise<void> => readHooks(ports, subjects, fleet);
  const [{ unread, failure }] = await allInOrder([reading, noted.then(readGroups, readGroups)]);
  if (failure && unread.size === 0) throw failure;
  if (failure)
    throw new Failure(
      `that is so for ${counted(unread.size, 'instance')} whose zone does not answer, and for those with no Node. ${messageOf(failure)}`,
    );
}

async function readHooks({ aws, config, signal }: Ports, subjects: readonly Subject[], fleet: Fleet): Promise<void> {
  const autoScaling = await aws.autoScaling();
  const ids = [...subjects.flatMap((subject) => instanceOf(subject) ?? []), ...(fleet.instances?.keys() ?? [])];
  const memberships = await autoScaling.memberships(ids, signal);
  fleet.memberships = new Map(memberships.map((membership) => [membership.instanceId, membership]));
  const guarded = new Set(subjects.filter(({ node }) => node && isGuarded('hook', { config, node })).map(instanceOf));

  const limit = pLimit(MOST_AT_ONCE);
  const readGroup = async (group: string, members: readonly Membership[]): Promise<void> => {
    const waiting = members.filter(({ state }) => isLeaving(state));
    const needsHook = members.some(({ instanceId, state }) => state === 'InService' && guarded.has(instanceId));
    const hooks = waiting.length > 0 || needsHook ? await autoScaling.hooks(group, signal) : undefined;
    if (hooks?.some(({ name, isForTermination }) => name === config.hookName && isForTermination))
      for (const { instanceId } of waiting) fleet.waiting.add(instanceId);
    else if (hooks && needsHook)
      fleet.problems.push(
        `The group ${group} has no hook ${config.hookName}, so its nodes would leave without a drain. Add it to autoScalingGroups, and deploy.`,
      );
  };
  await allInOrder(
    [...groupBy(memberships, ({ group }) => group)].map(([group, members]) => limit(readGroup, group, members)),
  );
}

/** The instances of the Nodes and Machines, and any other that is tagged for the cluster. */
async function readInstances(
  ec2: Ec2,
  profile: Profile,
  subjects: readonly Subject[],
  signal: AbortSignal,
): Promise<Reading> {
  const places = placesOf(subjects);
  // In a large cluster, one query by tag finds nearly all the instances, and only the rest need to be asked for by id.
  const isTagFirst = profile.clusterName && places.length > MOST_FILTER_VALUES;
  const first = isTagFirst ? await ec2.ofCluster(profile.clusterName, signal).catch(() => undefined) : undefined;
  const tagged = new Set(first?.map(({ id }) => id));
  const reading = await ec2.byZone(
    places.filter(({ id }) => !tagged.has(id)),
    signal,
  );
  const clusterName = profile.clusterName ?? commonCluster(reading.instances.values());
  try {
    const others = first ?? (clusterName && !reading.failure ? await ec2.ofCluster(clusterName, signal) : []);
    for (const instance of others)
      if (!reading.instances.has(instance.id)) reading.instances.set(instance.id, instance);
    return reading;
  } catch (failure) {
    return { ...reading, failure };
  }
}
