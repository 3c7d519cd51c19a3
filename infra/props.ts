import type { aws_ec2, aws_events, aws_sns } from 'aws-cdk-lib';

/** Durations are written `90s`, `5m` or `1h`. */
export interface DrainwardProps {
  /** The id in the tag `kubernetes.io/cluster/<id>`. It names the resources, so changing it replaces them. */
  readonly clusterName: string;
  /** @default 'enforce', or 'report' on a managed cluster */
  readonly mode?: 'enforce' | 'report';
  /** A label selector. Events about other nodes are ignored, and their hooks completed at once. @default every node */
  readonly nodeSelector?: string;
  /** Lowers single causes, as in `{ spot: 'ignore' }`. @default none */
  readonly causes?: {
    readonly [Cause in
      | 'hook'
      | 'spot'
      | 'maintenance'
      | 'rebalance'
      | 'dead-instance'
      | 'fence'
      | 'autoscaler'
      | 'machine-deletion'
      | 'stuck-machine']?: 'report' | 'ignore';
  };
  /** @default 'drainward' */
  readonly hookName?: string;
  /** How long a hook is held. Budgets give way as this runs out. @default '1h' */
  readonly maxDrainTime?: string;
  /** @default '5m' */
  readonly volumeDetachTimeout?: string;
  /** @default '5m' */
  readonly stuckAfter?: string;
  /** @default '1m' */
  readonly overdueAfter?: string;
  /** How long the machine controller gets before drainward terminates the instance itself. @default '10m' */
  readonly takeOverAfter?: string;
  /** A count, or a share of the nodes. @default '10%' */
  readonly maxVoluntaryDrains?: number | string;
  /** @default '2h' */
  readonly maintenanceLead?: string;
  /** @default 'ignore' */
  readonly rebalance?: 'ignore' | 'drain';
  /** @default '1h' */
  readonly rebalanceHold?: string;
  /** @default '0s' */
  readonly loadBalancerDelay?: string;
  /** Hold the release until the load balancers say that the node has drained. Run `install` with the same key. @default false */
  readonly waitForLoadBalancers?: boolean;
  /** Start a lone pod's replacement before evicting it. Run `install` with the same key. @default false */
  readonly surge?: boolean;
  /** How long a drain that must happen waits for a replacement. @default '10m' */
  readonly surgeTimeout?: string;
  /** How long a node must be silent before its instance is stopped, to free its pods and volumes. @default 'never' */
  readonly fenceAfter?: string;
  /** Hold every worker Machine's deletion until drainward has drained it. Run `install` with the same key. @default false */
  readonly machineHook?: boolean;
  /** Whose stuck deletions are finished unasked. Run `install` with the same key. @default ['openshift'] */
  readonly machineKinds?: readonly ('openshift' | 'cluster-api' | 'karpenter')[];

  /** The secret with `server`, `token` and `ca`. @default 'drainward/<clusterName>', as `install` stores it */
  readonly secretName?: string;
  /** The KMS key that the secret is encrypted with. @default Secrets Manager's own */
  readonly secretKeyArn?: string;
  /**
   * Use EKS's IAM tokens instead of a secret, and make an access entry for each function. With `{}` the functions ask EKS
   * for the endpoint and the CA. Give both if they have no way to EKS's own API.
   */
  readonly eks?: { readonly endpoint?: string; readonly certificateAuthority?: string };
  /** Names of the groups to put the hook on. Each must carry the cluster's tag itself. @default none */
  readonly autoScalingGroups?: readonly string[];
  /** Carries the sweep's events and the outcomes. AWS's own events always come on the default bus. @default that bus */
  readonly eventBus?: aws_events.IEventBus;
  /** For a private API server. The subnets need NAT, or an endpoint for each AWS API in use. @default none */
  readonly vpc?: aws_ec2.IVpc;
  /** @default the VPC's private subnets */
  readonly vpcSubnets?: aws_ec2.SubnetSelection;
  /** @default a new one, which the API server's group must let in */
  readonly securityGroups?: readonly aws_ec2.ISecurityGroup[];
  /** Gets the alarms, and a readable line for each blocked, completed or failed remediation. @default none */
  readonly topic?: aws_sns.ITopic;
  /** With 'trouble', a routine success is not sent to the topic. @default 'all' */
  readonly topicGets?: 'all' | 'trouble';
  /** With 'chat', messages have the format that Slack and Teams need through Amazon Q. @default 'text' */
  readonly topicFormat?: 'text' | 'chat';
  /** The KMS key of an imported topic. @default the topic's own `masterKey` */
  readonly topicKeyArn?: string;
  /** Of each function. @default 512 */
  readonly memoryMb?: number;
  /** One of the periods that CloudWatch Logs offers. @default 90 */
  readonly logRetentionDays?: number;
  /** Put on every role. @default none */
  readonly permissionsBoundaryArn?: string;
  /** Put on every resource that takes tags. @default none */
  readonly tags?: Readonly<Record<string, string>>;
  /** @default true */
  readonly dashboard?: boolean;
  /** How long a remediation may have work left before the alarm goes off. @default '30m' */
  readonly blockedAlarmAfter?: string;
}
