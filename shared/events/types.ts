import type { Hint } from '../model/trigger.js';
import { SOURCES } from '../names.js';

/** The events that `intake` takes, by source and detail type. The rules and the parser both come from here. */
export const AWS_EVENTS = {
  lifecycle: { source: 'aws.autoscaling', type: 'EC2 Instance-terminate Lifecycle Action' },
  terminated: { source: 'aws.autoscaling', type: 'EC2 Instance Terminate Successful' },
  spot: { source: 'aws.ec2', type: 'EC2 Spot Instance Interruption Warning' },
  reservation: { source: 'aws.ec2', type: 'EC2 Capacity Reservation Instance Interruption Warning' },
  rebalance: { source: 'aws.ec2', type: 'EC2 Instance Rebalance Recommendation' },
  stateChange: { source: 'aws.ec2', type: 'EC2 Instance State-change Notification' },
  health: { source: 'aws.health', type: 'AWS Health Event' },
} as const;

export const HINT_TYPES = {
  autoscaler: 'Autoscaler Scale-down',
  'stuck-machine': 'Stuck Machine',
  other: 'Unfinished Work',
} as const;

/** The events of `doctor`'s trial run. */
export const TRIAL_TYPE = 'Doctor Trial';

export const OUTCOME_TYPES = {
  started: 'Remediation Started',
  blocked: 'Remediation Blocked',
  completed: 'Remediation Completed',
  failed: 'Remediation Failed',
} as const;

export function hintEvent(hint: Hint, cluster: string): { source: string; type: string; detail: object } {
  const type =
    hint.cause === 'autoscaler' || hint.cause === 'stuck-machine' ? HINT_TYPES[hint.cause] : HINT_TYPES.other;
  return { source: SOURCES.hints, type, detail: { version: 1, cluster, ...hint } };
}

/** The sweep's is for intake. The others name no cluster, so that none of the stack's rules takes them for outcomes. */
export function trialEvent(forIntake?: { cluster: string; trial: string }): {
  source: string;
  type: string;
  detail: object;
} {
  return {
    source: forIntake ? SOURCES.hints : SOURCES.outcomes,
    type: TRIAL_TYPE,
    detail: { version: 1, ...forIntake },
  };
}
