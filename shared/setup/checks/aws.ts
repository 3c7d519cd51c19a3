import * as z from 'zod';
import type { Ending } from '../../aws/ec2.js';
import { mayTreat } from '../../config/schema.js';
import { messageOf } from '../../errors.js';
import { jsonOrNothing } from '../../input/document.js';
import { clusterTag } from '../../names.js';
import type { Observer } from '../../observe/observer.js';
import { findClusterName } from '../../observe/ownership.js';
import type { Ports } from '../../observe/ports.js';
import { counted, isoTime } from '../../printable.js';
import { DAY } from '../../time.js';
import { clusterGroups } from '../groups.js';
import { type CheckResult, failed, ok, skipped, some, warning } from './check.js';

const EXPIRY_NOTICE = 30 * DAY;

export async function checkInstances(ports: Ports, observer: Observer): Promise<CheckResult> {
  const ids = observer.nodes.items.flatMap(({ instanceId }) => instanceId ?? []);
  if (ids.length === 0) return skipped('no node is an EC2 instance');
  const instances = await (await ports.aws.ec2()).byIds(ids, ports.signal);
  if (instances.size === 0)
    return failed("EC2 lists none of the cluster's instances", "Use the cluster's own region and account.");
  const clusterName = await findClusterName(ports, observer);
  if (!clusterName) return failed("the cluster's name is not known", 'Set clusterName in the configuration.');
  const tag = clusterTag(clusterName);
  const untagged = [...instances.values()].filter(({ tagKeys }) => !tagKeys.includes(tag)).map(({ id }) => id);
  if (untagged.length > 0) {
    return failed(
      `${tag} is missing on ${some(untagged)}`,
      'Tag them, or correct clusterName. The functions may act only on tagged instances.',
    );
  }
  const shared = [...instances.values()].filter(({ ownedBy }) => !ownedBy?.includes(clusterName)).map(({ id }) => id);
  if (shared.length === 0) return ok(`${counted(instances.size, 'instance')} with ${tag}`);
  return (endingsNeeded(ports, observer).length > 0 ? failed : warning)(
    `${tag} has another value on ${some(shared)}, but to stop or terminate an instance the functions need it to be owned`,
    'Set the tag to owned. Until then they cannot fence those nodes, or finish their stuck Machines.',
  );
}

/** The ways in which the functions may have to end one of this cluster's instances. */
export function endingsNeeded({ config }: Ports, observer: Observer): Ending[] {
  const needs: Record<Ending, boolean> = {
    terminate: observer.machines.items.length > 0,
    stop: config.fenceAfter !== undefined,
    reboot: mayTreat('reboot', config),
  };
  return (Object.keys(needs) as Ending[]).filter((ending) => needs[ending]);
}

/** Without the right to list them, drainward works from AWS Health's notices alone. */
export async function checkScheduledEvents({ aws, config, signal }: Ports, observer: Observer): Promise<CheckResult> {
  if (!observer.nodes.items.some(({ instanceId }) => instanceId)) return skipped('no node is an EC2 instance');
  try {
    await (await aws.scheduledEvents()).list(signal);
    return ok('EC2 lists them, so a lost Health notice loses nothing');
  } catch (error) {
    if (config.rescheduleMaintenance) throw error;
    return warning(
      `a lost Health notice would go unnoticed: ${messageOf(error)}`,
      'Allow ec2:DescribeInstanceStatus, as a new deployment of the stack does.',
    );
  }
}

export async function checkHooks(ports: Ports, observer: Observer): Promise<CheckResult> {
  const { hookName } = ports.config;
  const groups = await clusterGroups(ports, observer);
  if (groups.length === 0) return skipped('no node is in an Auto Scaling group');
  const unhooked = groups.filter(({ hook }) => !hook).map(({ name }) => name);
  if (unhooked.length > 0) {
    return failed(
      `the hook ${hookName} is missing on ${some(unhooked)}`,
      "Add them to the construct's autoScalingGroups, and deploy.",
    );
  }
  const tag = clusterTag((await findClusterName(ports, observer)) ?? '');
  const untagged = groups.filter(({ tagKeys }) => !tagKeys.includes(tag)).map(({ name }) => name);
  if (untagged.length === 0) return ok(`${counted(groups.length, 'group')} with the hook ${hookName}`);
  return failed(
    `${tag} is missing on the groups ${some(untagged)}`,
    'Tag the groups themselves, or the functions may not complete their hooks.',
  );
}

/** Reads the token's expiry without checking its signature, since the result is only advice. */
export function checkExpiry(token: string, now: number): CheckResult {
  const claims = jsonOrNothing(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString());
  const seconds = z.object({ exp: z.number().min(0).max(1e11) }).safeParse(claims).data?.exp;
  if (seconds === undefined) return ok('it states no expiry');
  const expiry = seconds * 1000;
  const remedy = 'Run drainward install --store-credentials, which stores one that does not expire.';
  if (expiry <= now) return failed(`it expired at ${isoTime(expiry)}`, remedy);
  return expiry < now + EXPIRY_NOTICE
    ? warning(`it expires at ${isoTime(expiry)}`, remedy)
    : ok(`it expires at ${isoTime(expiry)}`);
}
