import type { Balancer, Target } from '../balancers.js';
import { stateAt, targetGroupArn } from '../balancers.js';
import type { Fleet } from '../fleet.js';
import { AwsError, arn } from '../model.js';
import type { Input } from '../protocols.js';
import { awsQuery } from '../protocols.js';
import type { Service } from './service.js';
import { list, page } from './service.js';

const CALLS_A_SECOND = 10;
const MOST_TAGGED = 20;
const LARGEST_PAGE = 400;

/** Both generations of Elastic Load Balancing, which sign their requests with one name and share one rate limit. */
export function loadBalancing(
  balancers: ReadonlyMap<string, Balancer>,
  fleet: Fleet,
  limits: { pageSize: number },
): Service {
  const ofKind = (isClassic: boolean): Balancer[] =>
    [...balancers.values()].filter((each) => each.isClassic === isClassic);
  const group = (given: unknown): Balancer => {
    // The ARN of another account or region is as invalid as a malformed one.
    if (!String(given).startsWith(arn('elasticloadbalancing', 'targetgroup/')))
      throw new AwsError('ValidationError', `'${given}' is not a valid target group ARN`);
    const found = ofKind(false).find(({ name }) => targetGroupArn(name) === given);
    if (!found) throw new AwsError('TargetGroupNotFound', `Target groups '${given}' not found`);
    return found;
  };
  const classic = (given: unknown): Balancer => {
    const found = ofKind(true).find(({ name }) => name === given);
    if (!found) throw new AwsError('LoadBalancerNotFound', `There is no ACTIVE Load Balancer named '${given}'`);
    return found;
  };
  const pageOf = (
    isClassic: boolean,
    { Marker, PageSize = LARGEST_PAGE }: Input,
  ): { items: Balancer[]; next?: string } => {
    if (Number(PageSize) > LARGEST_PAGE)
      throw new AwsError('ValidationError', `PageSize must be at most ${LARGEST_PAGE}`);
    return page(ofKind(isClassic), Marker, Math.min(Number(PageSize), limits.pageSize));
  };
  const tagsOf = ({ tags }: Balancer): Input[] => Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
  const inState = (balancer: Balancer, ...states: string[]): Target[] =>
    balancer.targets.filter((target) => states.includes(stateAt(balancer, target, Date.now())));

  const actions: Service['actions'] = {
    DescribeTargetGroups(input) {
      const { items, next } = pageOf(false, input);
      return {
        TargetGroups: items.map(({ name }) => ({ TargetGroupArn: targetGroupArn(name), TargetGroupName: name })),
        NextMarker: next,
      };
    },
    DescribeTargetHealth({ TargetGroupArn }) {
      const found = group(TargetGroupArn);
      return {
        TargetHealthDescriptions: inState(found, 'initial', 'healthy', 'draining').map((target) => ({
          Target: { Id: target.id, Port: target.port },
          TargetHealth: { State: stateAt(found, target, Date.now()) },
        })),
      };
    },
    DescribeTags({ ResourceArns, LoadBalancerNames }) {
      const { length } = list(ResourceArns ?? LoadBalancerNames);
      if (length < 1 || length > MOST_TAGGED)
        throw new AwsError('ValidationError', `Give from 1 to ${MOST_TAGGED} resources`);
      return {
        TagDescriptions: [
          ...list(ResourceArns).map((ResourceArn) => ({ ResourceArn, Tags: tagsOf(group(ResourceArn)) })),
          ...list(LoadBalancerNames).map((LoadBalancerName) => ({
            LoadBalancerName,
            Tags: tagsOf(classic(LoadBalancerName)),
          })),
        ],
      };
    },
    // An instance leaves this list as soon as it is deregistered, though its connections still drain.
    DescribeLoadBalancers(input) {
      const { items, next } = pageOf(true, input);
      const described = items.map((each) => ({
        LoadBalancerName: each.name,
        Instances: inState(each, 'initial', 'healthy').map(({ id }) => ({ InstanceId: id })),
      }));
      return { LoadBalancerDescriptions: described, NextMarker: next };
    },
    DescribeInstanceHealth({ LoadBalancerName, Instances }) {
      const found = classic(LoadBalancerName);
      const asked = Instances
        ? list<Input>(Instances).map(({ InstanceId }) => String(InstanceId))
        : inState(found, 'healthy').map(({ id }) => id);
      const ended = asked.find((id) => (fleet.instances.get(id)?.state ?? 'terminated') === 'terminated');
      if (ended) throw new AwsError('InvalidInstance', `Could not find EC2 instance ${ended}.`);
      const serving = inState(found, 'healthy', 'draining').map(({ id }) => id);
      return {
        InstanceStates: asked.map((InstanceId) => ({
          InstanceId,
          State: serving.includes(InstanceId) ? 'InService' : 'OutOfService',
        })),
      };
    },
  };

  let recent: number[] = [];
  const limited = ([name, action]: [string, Service['actions'][string]]): [string, Service['actions'][string]] => [
    name,
    (input, context) => {
      recent = recent.filter((time) => time > Date.now() - 1000);
      if (recent.length >= CALLS_A_SECOND) throw new AwsError('Throttling', 'Rate exceeded');
      recent.push(Date.now());
      return action(input, context);
    },
  ];
  return { protocol: awsQuery, actions: Object.fromEntries(Object.entries(actions).map(limited)) };
}
