import { MOST_FILTER_VALUES } from '../aws/calls.js';
import type { Ec2, Reading } from '../aws/ec2.js';
import { instanceOf, placesOf, type Subject } from '../decide/subjects.js';
import { Failure, messageOf } from '../errors.js';
import type { Profile } from '../model/cluster.js';
import type { Instance, Membership } from '../model/instance.js';
import type { Observer } from '../observe/observer.js';
import { commonCluster } from '../observe/ownership.js';
import type { Ports } from '../observe/ports.js';
import { counted } from '../printable.js';

/** What EC2 and Auto Scaling say of the cluster's instances. */
export interface Fleet {
  instances?: Map<string, Instance>;
  /** The instances of zones for which EC2 gave no answer. */
  unread?: ReadonlySet<string>;
  memberships: Map<string, Membership>;
  /** The instances that may be waiting for our hook. */
  waiting: Set<string>;
}

/** Fills `fleet` step by step, so that what was learnt before a failure is used. */
export async function readFleet(
  ports: Ports,
  observer: Observer,
  subjects: readonly Subject[],
  fleet: Fleet,
): Promise<void> {
  const { aws, config, signal } = ports;
  const ids = subjects.flatMap((subject) => instanceOf(subject) ?? []);
  if (ids.length === 0) return;
  const [ec2, autoScaling] = await Promise.all([aws.ec2(), aws.autoScaling()]);
  const { instances, unread, failure } = await readInstances(ec2, observer.snapshot().profile, subjects, signal);
  Object.assign(fleet, { instances, unread });

  const memberships = await autoScaling.memberships([...ids, ...instances.keys()], signal);
  fleet.memberships = new Map(memberships.map((membership) => [membership.instanceId, membership]));
  const waiting = memberships.filter(({ state }) => /^(Warmed:)?Terminating:Wait$|^Warmed:Pending:Wait$/.test(state));
  for (const group of new Set(waiting.map((membership) => membership.group))) {
    const hooks = await autoScaling.hooks(group, signal);
    if (!hooks.some(({ name, isForTermination }) => name === config.hookName && isForTermination)) continue;
    for (const membership of waiting) if (membership.group === group) fleet.waiting.add(membership.instanceId);
  }
  if (failure && unread.size === 0) throw failure;
  if (failure)
    throw new Failure(
      `that is so for ${counted(unread.size, 'instance')} whose zone does not answer, and for those with no Node. ${messageOf(failure)}`,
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
