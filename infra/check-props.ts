import { type Stack, Token } from 'aws-cdk-lib';
import * as z from 'zod';
import { configKeysOf, deploymentShape } from '../shared/config/clusters.js';
import { clusterNameSchema, configSchema, SCOPED_CAUSES } from '../shared/config/schema.js';
import { invalid, problemsWith } from '../shared/input/validate.js';
import type { DrainwardProps } from './props.js';

function construct(field: string, name: string): z.ZodType {
  const isIt = (value: unknown): boolean => typeof value === 'object' && value !== null && field in value;
  return z.custom(isIt, `must be ${name}`).optional();
}

const propsSchema = configSchema.extend({
  clusterName: clusterNameSchema,
  ...deploymentShape,
  eventBus: construct('eventBusArn', 'an IEventBus'),
  vpc: construct('vpcId', 'an IVpc'),
  vpcSubnets: z.looseObject({}).optional(),
  securityGroups: z.array(construct('securityGroupId', 'an ISecurityGroup')).optional(),
  topic: construct('topicArn', 'an ITopic'),
} satisfies Record<Exclude<keyof DrainwardProps, keyof typeof configSchema.shape> | 'clusterName', z.ZodType>);

// The props spell the causes out for their readers. This fails to compile if they lack one that the configuration has.
SCOPED_CAUSES satisfies readonly (keyof NonNullable<DrainwardProps['causes']>)[];

/** Lambda allows 4 KB, and the names and ARNs need the rest. */
const ROOM_IN_ENVIRONMENT = 3800;
const SOME_KEY = 'arn:aws:kms:us-east-1:000000000000:key/some';

/** A value that only the deployment will know cannot be checked now. */
function known(value: string | undefined, standIn: string): string | undefined {
  return Token.isUnresolved(value) ? standIn : value;
}

function elsewhere(prop: string, arn: unknown, part: 'region' | 'account', stack: Stack): string | false {
  const given = typeof arn === 'string' ? arn.split(':')[part === 'region' ? 3 : 4] : undefined;
  const isKnown = given !== undefined && !Token.isUnresolved(arn) && !Token.isUnresolved(stack[part]);
  return (
    isKnown && given !== stack[part] && `${prop} must be in the stack's ${part}, ${stack[part]} (it is in ${given})`
  );
}

/** Reports every bad prop in one error, so that the user can fix them all at once. */
export function checkProps(props: DrainwardProps, stack: Stack): z.output<typeof propsSchema> {
  const { eks, secretName, vpc, vpcSubnets, securityGroups, autoScalingGroups: groups } = props;
  const checkable = {
    ...props,
    secretName: known(secretName, 'some'),
    webhookSecretName: known(props.webhookSecretName, 'some'),
    secretKeyArn: known(props.secretKeyArn, SOME_KEY),
    topicKeyArn: known(props.topicKeyArn, SOME_KEY),
    permissionsBoundaryArn: known(props.permissionsBoundaryArn, 'arn:aws:iam::aws:policy/some'),
    eks: eks && {
      ...eks,
      endpoint: known(eks.endpoint, 'https://eks'),
      certificateAuthority: known(eks.certificateAuthority, 'Y2E='),
    },
  };
  const size = JSON.stringify([configKeysOf(props), eks]).length;
  const conflicts = [
    size > ROOM_IN_ENVIRONMENT &&
      `the keys take ${size} bytes, and a function's environment has room for ${ROOM_IN_ENVIRONMENT}`,
    eks && secretName && 'eks and secretName are two ways into the cluster: give one',
    eks && props.secretKeyArn && 'secretKeyArn is for the secret, and eks needs none',
    !props.topic &&
      (props.topicKeyArn || props.topicFormat || props.topicGets) &&
      'topicKeyArn, topicFormat and topicGets need a topic',
    props.webhookFormat && !props.webhookSecretName && 'webhookFormat needs a webhookSecretName',
    elsewhere('topic', props.topic?.topicArn, 'region', stack),
    elsewhere('topic', props.topic?.topicArn, 'account', stack),
    elsewhere('topicKeyArn', props.topicKeyArn, 'region', stack),
    elsewhere('secretKeyArn', props.secretKeyArn, 'region', stack),
    vpcSubnets && !vpc && 'vpcSubnets needs a vpc',
    securityGroups && !vpc && 'securityGroups needs a vpc',
    Array.isArray(groups) && new Set(groups).size < groups.length && 'autoScalingGroups names a group twice',
  ];
  const problems = [
    ...problemsWith(propsSchema, checkable),
    ...conflicts.filter((conflict) => typeof conflict === 'string'),
  ];
  if (problems.length > 0) throw invalid("Drainward's props", problems);
  return propsSchema.parse(checkable);
}
