import type { aws_ec2, aws_events, aws_sns } from 'aws-cdk-lib';

/** Durations are written `90s`, `5m` or `1h`. */
export interface DrainwardProps {
  /** The id in the tag `kubernetes.io/cluster/<id>`. It names the resources, so changing it replaces them. */
  readonly clusterName: string;
  /**
   * In report mode, drainward only says what it would have done.
   * @default 'enforce', or 'report' on a managed cluster
   */
  readonly mode?: 'enforce' | 'report';
  /** A label selector. Events about other nodes are ignored, and their hooks completed at once. @default every node */
  readonly nodeSelector?: string;
  /** Makes drainward only report or ignore single causes, as in `{ spot: 'ignore' }`. @default none */
  readonly causes?: {
    readonly [Cause in
      | 'hook'
      | 'spot'
      | 'maintenance'
      | 'rebalance'
      | 'unhealthy'
      | 'dead-instance'
      | 'fence'
      | 'autoscaler'
      | 'machine-deletion'
      | 'stuck-machine']?: 'report' | 'ignore';
  };
  /** The name of drainward's lifecycle hook. It touches no other hook. @default 'drainward' */
  readonly hookName?: string;
  /** How long a hook is held. Budgets are overridden just before this time runs out. @default '1h' */
  readonly maxDrainTime?: string;
  /** How long to wait for volumes to detach once the pods have gone. @default '5m' */
  readonly volumeDetachTimeout?: string;
  /** How long a Machine must have been deleting to count as stuck. @default '5m' */
  readonly stuckAfter?: string;
  /** How long past its grace period a pod must be to count as unable to stop. @default '1m' */
  readonly overdueAfter?: string;
  /** How long the machine controller gets before drainward terminates the instance itself. @default '10m' */
  readonly takeOverAfter?: string;
  /**
   * How many nodes may be out of service at once for drains that could wait. Give a count or a share.
   * @default '10%'
   */
  readonly maxVoluntaryDrains?: number | string;
  /** How long before scheduled maintenance the drain begins. @default '2h' */
  readonly maintenanceLead?: string;
  /** What to do when EC2 recommends moving off a Spot instance. @default 'ignore' */
  readonly rebalance?: 'ignore' | 'drain';
  /** How long such a node stays cordoned, if no interruption follows. @default '1h' */
  readonly rebalanceHold?: string;
  /** The least time between a node's leaving the load balancers and the end of its drain. @default '0s' */
  readonly loadBalancerDelay?: string;
  /**
   * Ends a drain only when the load balancers no longer list the node. Run `install` with the same key.
   * @default false
   */
  readonly waitForLoadBalancers?: boolean;
  /**
   * Starts a replacement first where an eviction would cause an outage. Run `install` with the same key.
   * @default false
   */
  readonly surge?: boolean;
  /** How long a drain that must happen waits for a replacement. @default '10m' */
  readonly surgeTimeout?: string;
  /** How long a node must be silent before its instance is stopped, to free its pods and volumes. @default 'never' */
  readonly fenceAfter?: string;
  /** Hold every worker Machine's deletion until drainward has drained it. Run `install` with the same key. @default false */
  readonly machineHook?: boolean;
  /**
   * The kinds of Machine whose stuck deletions drainward finishes. Run `install` with the same key.
   * @default ['openshift']
   */
  readonly machineKinds?: readonly ('openshift' | 'cluster-api' | 'karpenter')[];
  /** Let the functions take `roll --remote`, and reboot and replace the cluster's nodes for it. Run `install` with the same key. @default false */
  readonly remoteRolls?: boolean;
  /** The causes that wait for a replacement before they drain. Run `install` with the same key. @default [] */
  readonly replaceOn?: readonly ('maintenance' | 'rebalance' | 'machine-deletion')[];
  /** How long a replacement may take to be whole. @default '15m' */
  readonly replaceTimeout?: string;
  /** When voluntary drains and a roll's next node may begin. `start` is five-field cron. @default at any time */
  readonly windows?: readonly { readonly start: string; readonly duration: string; readonly timeZone: string }[];
  /** Moves EC2's scheduled events into a window, where AWS allows that. @default false */
  readonly rescheduleMaintenance?: boolean;
  /** How long the pods of Jobs are left to finish, in a drain that nobody has asked for. @default '0s' */
  readonly waitForJobs?: string;
  /** Which Node conditions make a node unhealthy, and what is then done. Run `install` with the same key. @default [] */
  readonly repair?: readonly {
    readonly condition: string;
    readonly status: 'True' | 'False' | 'Unknown';
    readonly for: string;
    readonly reasons?: readonly string[];
    readonly then?: 'drain' | 'reboot' | 'replace';
  }[];

  /** The name, not the ARN, of the secret with `server`, `token` and `ca`. @default 'drainward/<clusterName>', as `install` stores it */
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
  /**
   * This bus carries the sweep's events and the outcomes. AWS's own events always come on the default bus.
   * @default the default bus
   */
  readonly eventBus?: aws_events.IEventBus;
  /**
   * The functions join this VPC to reach a private API server. They need NAT, or an endpoint for each AWS API in use.
   * @default none
   */
  readonly vpc?: aws_ec2.IVpc;
  /** The subnets in which the functions run. @default the VPC's private subnets */
  readonly vpcSubnets?: aws_ec2.SubnetSelection;
  /** The security groups of the functions. @default a new one, which the API server's group must let in */
  readonly securityGroups?: readonly aws_ec2.ISecurityGroup[];
  /**
   * This topic gets the alarms, and a message whenever the work on a node is blocked, is completed or fails.
   * It must be in the stack's account and region.
   * @default none
   */
  readonly topic?: aws_sns.ITopic;
  /** With 'trouble', a routine success is not sent to the topic. @default 'all' */
  readonly topicGets?: 'all' | 'trouble';
  /** With 'chat', messages have the format that Slack and Teams need through Amazon Q. @default 'text' */
  readonly topicFormat?: 'text' | 'chat';
  /** The KMS key of an imported topic. @default the topic's own `masterKey` */
  readonly topicKeyArn?: string;
  /** The name of a secret that holds an https URL. Each outcome that the topic could get is posted there. @default none */
  readonly webhookSecretName?: string;
  /** What is posted to that URL. @default 'json' */
  readonly webhookFormat?: 'json' | 'slack' | 'alertmanager';
  /** The memory of each function. @default 512 */
  readonly memoryMb?: number;
  /** How long the logs are kept. It must be one of the periods that CloudWatch Logs offers. @default 90 */
  readonly logRetentionDays?: number;
  /** This policy becomes the permissions boundary of every role. @default none */
  readonly permissionsBoundaryArn?: string;
  /** These are put on every resource that takes tags. @default none */
  readonly tags?: Readonly<Record<string, string>>;
  /** Whether the stack has a CloudWatch dashboard. @default true */
  readonly dashboard?: boolean;
  /** How long the work on a node may be unfinished before the alarm goes off. @default '30m' */
  readonly blockedAlarmAfter?: string;
}
