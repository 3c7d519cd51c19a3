import * as classic from '@aws-sdk/client-elastic-load-balancing';
import * as v2 from '@aws-sdk/client-elastic-load-balancing-v2';
import { isTransient, messageOf } from '../errors.js';
import type { Registration } from '../model/balancers.js';
import { MINUTE } from '../time.js';
import { chunks, sleep } from '../wait.js';
import { type AwsSettings, called, clientSettings, hasCode } from './calls.js';
import { clustersIn } from './tags.js';

/** The whole account gets ten calls a second, and the cluster's own controllers need their share. */
const BETWEEN_CALLS = 250;
const MOST_REPEATS = 3;
const MOST_TAGGED = 20;
const PAGE_SIZE = 400;
const TAGS_LAST = 5 * MINUTE;

export interface Question {
  /** The cloud controller tags its balancers with this. */
  readonly clusterName?: string;
  /** The ARNs in the cluster's TargetGroupBindings. */
  readonly bound: readonly string[];
  readonly instanceIds: readonly string[];
}

export interface BalancerAnswer {
  /** For each instance id or address that is still a target, one of the cluster's balancers that has it. */
  readonly found: ReadonlyMap<string, Registration>;
  /** By ARN, why AWS will never answer about it. */
  readonly rejected: ReadonlyMap<string, string>;
}

export interface Round {
  readonly signal: AbortSignal;
  beforeCall(): Promise<void>;
}

/** Elastic Load Balancing. No call says which balancers have a target, so each of the cluster's is asked in turn. */
export class Balancers {
  private readonly v2: v2.ElasticLoadBalancingV2Client;
  private readonly classic: classic.ElasticLoadBalancingClient;
  /** By ARN, or by a classic balancer's name. */
  private readonly tagged = new Map<string, { readonly clusters: readonly string[]; readonly at: number }>();
  private calledAt = 0;

  constructor(settings: AwsSettings) {
    // The SDK's own repeats would come faster than the rate limit allows.
    const once = { ...clientSettings(settings), maxAttempts: 1 };
    this.v2 = new v2.ElasticLoadBalancingV2Client(once);
    this.classic = new classic.ElasticLoadBalancingClient(once);
  }

  async registrations(question: Question, round: Round): Promise<BalancerAnswer> {
    const { targets, rejected } = await this.groupTargets(question, round);
    const found = new Map(targets);
    for (const { LoadBalancerName: name = '', Instances = [] } of await this.taggedClassics(question, round)) {
      const balancer = `classic load balancer ${name}`;
      const listed = Instances.map(({ InstanceId = '' }) => InstanceId);
      for (const id of listed) found.set(id, { balancer, state: 'registered' });
      const unlisted = question.instanceIds.filter((id) => !found.has(id));
      for (const id of await this.stillInService(name, unlisted, round)) found.set(id, { balancer, state: 'draining' });
    }
    return { found, rejected };
  }

  /** By balancer, the state of one instance in each that lists it. */
  async statesOf(
    instanceId: string,
    cluster: Omit<Question, 'instanceIds'>,
    round: Round,
  ): Promise<Map<string, string>> {
    const question = { ...cluster, instanceIds: [instanceId] };
    const { targets } = await this.groupTargets(question, round);
    const states = new Map(
      targets.filter(([id]) => id === instanceId).map(([, { balancer, state }]) => [balancer, state]),
    );
    for (const { LoadBalancerName: name = '', Instances = [] } of await this.taggedClassics(question, round)) {
      if (!Instances.some(({ InstanceId }) => InstanceId === instanceId)) continue;
      const serving = await this.stillInService(name, [instanceId], round);
      states.set(`classic load balancer ${name}`, serving.length > 0 ? 'healthy' : 'unhealthy');
    }
    return states;
  }

  private async groupTargets(
    question: Question,
    round: Round,
  ): Promise<{ targets: [id: string, Registration][]; rejected: BalancerAnswer['rejected'] }> {
    const found: [string, Registration][] = [];
    const rejected = new Map<string, string>();
    for (const TargetGroupArn of new Set([...question.bound, ...(await this.taggedGroups(question, round))])) {
      const { TargetHealthDescriptions: targets = [] } =
        (await this.call('DescribeTargetHealth', round, (options) =>
          this.v2.send(new v2.DescribeTargetHealthCommand({ TargetGroupArn }), options),
        ).catch((error: unknown) => {
          // Anybody with a namespace can write a binding, so a bad one must not spoil the answer about the others.
          if (hasCode(error, 'ValidationError')) rejected.set(TargetGroupArn, messageOf(error));
          else unlessCode('TargetGroupNotFoundException')(error);
        })) ?? {};
      const balancer = `target group ${TargetGroupArn.split('/')[1] ?? TargetGroupArn}`;
      for (const { Target, TargetHealth: { State: state = 'unavailable' } = {} } of targets) {
        if (Target?.Id && state !== 'unused') found.push([Target.Id, { balancer, state }]);
      }
    }
    return { targets: found, rejected };
  }

  private async taggedGroups({ clusterName }: Question, round: Round): Promise<string[]> {
    if (clusterName === undefined) return [];
    const arns: string[] = [];
    let Marker: string | undefined;
    do {
      const command = new v2.DescribeTargetGroupsCommand({ Marker, PageSize: PAGE_SIZE });
      const page = await this.call('DescribeTargetGroups', round, (options) => this.v2.send(command, options));
      arns.push(...(page.TargetGroups ?? []).map(({ TargetGroupArn = '' }) => TargetGroupArn));
      Marker = page.NextMarker;
    } while (Marker);
    return this.ofCluster(arns, clusterName, async (ResourceArns) => {
      const command = new v2.DescribeTagsCommand({ ResourceArns });
      const { TagDescriptions = [] } = await this.call('DescribeTags', round, (options) =>
        this.v2.send(command, options),
      );
      return TagDescriptions.map(({ ResourceArn = '', Tags = [] }) => [ResourceArn, clustersIn(Tags)]);
    });
  }

  private async taggedClassics({ clusterName }: Question, round: Round): Promise<classic.LoadBalancerDescription[]> {
    if (clusterName === undefined) return [];
    const all: classic.LoadBalancerDescription[] = [];
    let Marker: string | undefined;
    do {
      const command = new classic.DescribeLoadBalancersCommand({ Marker, PageSize: PAGE_SIZE });
      const page = await this.call('DescribeLoadBalancers', round, (options) => this.classic.send(command, options));
      all.push(...(page.LoadBalancerDescriptions ?? []));
      Marker = page.NextMarker;
    } while (Marker);
    const names = all.map(({ LoadBalancerName = '' }) => LoadBalancerName);
    const ours = await this.ofCluster(names, clusterName, async (LoadBalancerNames) => {
      const command = new classic.DescribeTagsCommand({ LoadBalancerNames });
      const { TagDescriptions = [] } = await this.call('DescribeTags', round, (options) =>
        this.classic.send(command, options),
      );
      return TagDescriptions.map(({ LoadBalancerName = '', Tags = [] }) => [LoadBalancerName, clustersIn(Tags)]);
    });
    return all.filter(({ LoadBalancerName = '' }) => ours.includes(LoadBalancerName));
  }

  private async ofCluster(
    ids: readonly string[],
    clusterName: string,
    readTags: (ids: string[]) => Promise<[id: string, clusters: string[]][]>,
  ): Promise<string[]> {
    const unknown = ids.filter((id) => Date.now() >= (this.tagged.get(id)?.at ?? 0) + TAGS_LAST);
    for (const some of chunks(unknown, MOST_TAGGED)) {
      for (const [id, clusters] of await readTags(some)) this.tagged.set(id, { clusters, at: Date.now() });
    }
    return ids.filter((id) => this.tagged.get(id)?.clusters.includes(clusterName));
  }

  /** A classic balancer calls an instance InService until its connections have drained. */
  private async stillInService(LoadBalancerName: string, ids: readonly string[], round: Round): Promise<string[]> {
    if (ids.length === 0) return [];
    const command = new classic.DescribeInstanceHealthCommand({
      LoadBalancerName,
      Instances: ids.map((InstanceId) => ({ InstanceId })),
    });
    try {
      const { InstanceStates = [] } = await this.call('DescribeInstanceHealth', round, (options) =>
        this.classic.send(command, options),
      );
      return InstanceStates.filter(({ State }) => State === 'InService').map(({ InstanceId = '' }) => InstanceId);
    } catch (error) {
      if (!hasCode(error, 'InvalidEndPointException')) return unlessCode('AccessPointNotFoundException')(error) ?? [];
      if (ids.length === 1) return [];
      // One terminated instance fails the whole call, so each half is asked about separately.
      const found: string[] = [];
      for (const half of chunks(ids, Math.ceil(ids.length / 2)))
        found.push(...(await this.stillInService(LoadBalancerName, half, round)));
      return found;
    }
  }

  /**
   * Repeats a call after throttling or a transient failure, at a slow pace, so that one failure does not waste a long
   * round of calls.
   */
  private async call<T>(
    action: string,
    round: Round,
    send: (options: { abortSignal: AbortSignal }) => Promise<T>,
  ): Promise<T> {
    for (let failures = 0; ; failures++) {
      await sleep(this.calledAt + BETWEEN_CALLS * 2 ** failures - Date.now(), round.signal);
      await round.beforeCall();
      this.calledAt = Date.now();
      try {
        return await called(`elasticloadbalancing:${action}`, () => send({ abortSignal: round.signal }));
      } catch (error) {
        if (!isTransient(error) || failures === MOST_REPEATS) throw error;
      }
    }
  }
}

function unlessCode(code: string): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, code)) throw error;
    return undefined;
  };
}
