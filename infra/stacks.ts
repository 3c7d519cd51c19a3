import {
  type App,
  aws_ec2 as ec2,
  aws_events as events,
  Fn,
  type IStackSynthesizer,
  Stack,
  aws_sns as sns,
} from 'aws-cdk-lib';
import { type ClusterEntry, labelOf } from '../shared/config/clusters.js';
import { deployedName } from '../shared/deployed-names.js';
import { BadInput } from '../shared/errors.js';
import { Drainward } from './drainward.js';
import type { DrainwardProps } from './props.js';

/** Adds a stack for each cluster. It looks nothing up in AWS, so that it can be synthesized offline. */
export function addStacks(
  app: App,
  clusters: readonly ClusterEntry[],
  synthesizerFor?: (id: string) => IStackSynthesizer,
): Stack[] {
  return clusters.map((entry) => {
    const { account, region, context: _, eventBusName, topicArn, vpc, ...props } = entry;
    const id = deployedName(labelOf(entry, clusters), 'stack');
    const stackName = deployedName(props.clusterName, 'stack');
    const stack = new Stack(app, id, { stackName, env: { account, region }, synthesizer: synthesizerFor?.(id) });
    try {
      new Drainward(stack, 'Drainward', {
        ...props,
        ...(vpc && network(stack, vpc)),
        eventBus: eventBusName === undefined ? undefined : events.EventBus.fromEventBusName(stack, 'Bus', eventBusName),
        topic: topicArn === undefined ? undefined : sns.Topic.fromTopicArn(stack, 'Topic', topicArn),
      });
    } catch (error) {
      throw error instanceof BadInput ? new BadInput(`For ${labelOf(entry, clusters)}: ${error.message}`) : error;
    }
    return stack;
  });
}

function network(
  stack: Stack,
  { id, subnetIds, securityGroupIds }: NonNullable<ClusterEntry['vpc']>,
): Partial<DrainwardProps> {
  return {
    vpc: ec2.Vpc.fromVpcAttributes(stack, 'Vpc', { vpcId: id, availabilityZones: [Fn.select(0, Fn.getAzs())] }),
    vpcSubnets: { subnets: subnetIds.map((subnet) => ec2.Subnet.fromSubnetId(stack, subnet, subnet)) },
    securityGroups: securityGroupIds?.map((group) =>
      ec2.SecurityGroup.fromSecurityGroupId(stack, group, group, { mutable: false }),
    ),
  };
}
