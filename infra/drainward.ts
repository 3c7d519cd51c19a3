import {
  aws_autoscaling as autoscaling,
  CfnOutput,
  type aws_cloudwatch as cloudwatch,
  Duration,
  aws_ec2 as ec2,
  aws_iam as iam,
  type aws_lambda as lambda,
  Stack,
  type aws_stepfunctions as sfn,
  aws_sqs as sqs,
  Tags,
  Token,
} from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { deployedName, digest } from '../shared/deployed-names.js';
import { MINUTE, SECOND } from '../shared/time.js';
import { acknowledgeFindings } from './acknowledgements.js';
import { checkProps } from './check-props.js';
import { addFunction } from './functions.js';
import { addMonitoring } from './monitoring.js';
import { notifyOfAlarms } from './notifications.js';
import type { DrainwardProps } from './props.js';
import { addRules } from './rules.js';
import { addStateMachine } from './state-machine.js';

/** Protects one cluster: three functions, their rules, a state machine, alarms and a dashboard. */
export class Drainward extends Construct {
  readonly intake: lambda.Function;
  readonly step: lambda.Function;
  readonly sweep: lambda.Function;
  readonly stateMachine: sfn.StateMachine;
  readonly deadLetters: sqs.Queue;
  readonly alarms: cloudwatch.Alarm[];

  /** These are the functions' security groups, if they are in a VPC. */
  readonly securityGroups?: ec2.ISecurityGroup[];

  private readonly ownDashboard?: cloudwatch.Dashboard;

  constructor(scope: Construct, id: string, props: DrainwardProps) {
    super(scope, id);
    const config = checkProps(props, Stack.of(this));
    const { clusterName, vpc, eventBus, topic } = props;

    this.deadLetters = new sqs.Queue(this, 'DeadLetters', {
      retentionPeriod: Duration.days(14),
      encryption: sqs.QueueEncryption.SQS_MANAGED,
      enforceSSL: true,
    });
    this.securityGroups = vpc && [...(props.securityGroups ?? [new ec2.SecurityGroup(this, 'Network', { vpc })])];
    const busArn =
      eventBus?.eventBusArn ??
      Stack.of(this).formatArn({ service: 'events', resource: 'event-bus', resourceName: 'default' });
    const wiring = { busArn, deadLetters: this.deadLetters, securityGroups: this.securityGroups };
    this.intake = addFunction(this, 'intake', props, wiring);
    this.step = addFunction(this, 'step', props, wiring);
    this.sweep = addFunction(this, 'sweep', props, wiring);
    const functions = { intake: this.intake, step: this.step, sweep: this.sweep };

    this.stateMachine = addStateMachine(this, clusterName, functions);
    const rules = addRules(this, props, config, functions, this.deadLetters);
    rules.node.addDependency(this.stateMachine);
    this.addHooks(props.autoScalingGroups ?? [], config, rules);

    const blockedSeconds = (config.blockedAlarmAfter ?? 30 * MINUTE) / SECOND;
    const { stateMachine, deadLetters } = this;
    const monitoring = addMonitoring(this, {
      clusterName,
      functions,
      stateMachine,
      deadLetters,
      blockedSeconds,
      hasDashboard: props.dashboard !== false,
    });
    this.alarms = monitoring.alarms;
    this.ownDashboard = monitoring.dashboard;
    if (topic) notifyOfAlarms(this, props, topic, this.alarms);
    for (const [key, value] of Object.entries(props.tags ?? {})) Tags.of(this).add(key, value);
    if (props.permissionsBoundaryArn)
      iam.PermissionsBoundary.of(this).apply(
        iam.ManagedPolicy.fromManagedPolicyArn(this, 'Boundary', props.permissionsBoundaryArn),
      );

    const invoke = `aws lambda invoke --function-name ${deployedName(clusterName, 'intake')} --cli-binary-format raw-in-base64-out`;
    new CfnOutput(this, 'Invoke', { value: `${invoke} --payload '{"action":"status"}' /dev/stdout` });
    new CfnOutput(this, 'DeadLetterQueue', { value: deadLetters.queueUrl });
    acknowledgeFindings(this, deadLetters);
  }

  /** @throws if the prop `dashboard` is false */
  get dashboard(): cloudwatch.Dashboard {
    if (!this.ownDashboard) throw new Error('There is no dashboard, because the prop dashboard is false.');
    return this.ownDashboard;
  }

  /** The hooks depend on the rules, so that a hook never exists without the functions that complete it. */
  private addHooks(
    groups: readonly string[],
    config: { hookName: string; maxDrainTime: number },
    rules: Construct,
  ): void {
    // Auto Scaling holds a hook for 100 heartbeat timeouts at most, so the timeout grows with `maxDrainTime`. It is at
    // least ten minutes, so that a sweep can find a hook whose event was lost.
    const heartbeatTimeout = Math.min(
      7200,
      Math.max(600, Math.ceil((config.maxDrainTime + 2 * MINUTE) / SECOND / 100)),
    );
    for (const [index, group] of groups.entries()) {
      new autoscaling.CfnLifecycleHook(this, `Hook${Token.isUnresolved(group) ? index : digest(group)}`, {
        autoScalingGroupName: group,
        lifecycleHookName: config.hookName,
        lifecycleTransition: 'autoscaling:EC2_INSTANCE_TERMINATING',
        defaultResult: 'CONTINUE',
        heartbeatTimeout,
      }).node.addDependency(rules);
    }
  }
}
