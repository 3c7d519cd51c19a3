import { expect } from 'vitest';
import { addStacks } from '../../infra/stacks.js';
import { DeployedStack } from '../../sandbox/deployment/stack.js';
import { findNode24 } from '../../sandbox/programs/index.js';
import { LACKS_CONDA, useApps } from './synth.js';
import { timingsEnv } from './timings.js';

export const TOPIC = 'arn:aws:sns:us-east-1:123456789012:on-call';

/** Gives a function that synthesizes a stack with these keys, and runs it until the end of the test. */
export async function useStacks(world) {
  // The CDK's own validation takes six seconds to load, and the tests of the template run it.
  process.env.CDK_VALIDATION = 'false';
  const newApp = useApps();
  const node = LACKS_CONDA ? process.execPath : await findNode24();
  const { aws, sandbox } = world;
  return (config = {}, keys = {}, { timeScale = 0.2 } = {}) => {
    const app = newApp();
    addStacks(app, [{ clusterName: 'sandbox', topicArn: TOPIC, ...world.configure(config), ...keys }]);
    const { stacks, directory } = app.synth();
    aws.secrets.set(
      'drainward/sandbox',
      JSON.stringify({ server: sandbox.plane.server, ca: sandbox.plane.ca, ...world.identity }),
    );
    aws.state.topics.set(TOPIC, {});
    const stack = new DeployedStack(aws, {
      template: stacks[0].template,
      assembly: directory,
      node,
      timeScale,
      env: timingsEnv(),
    });
    world.onCleanup(async () => {
      await stack.stop();
      expect(stack.denied).toEqual([]);
      expect(aws.calls.filter(({ fault }) => fault === 'throttle')).toEqual([]);
    });
    return Object.assign(stack, {
      template: stacks[0].template,
      host: (name) => stack.functions.get(`drainward-sandbox-${name}`),
      outcomes: () => aws.putEvents.filter(({ source }) => source === 'drainward.outcome').map(({ detail }) => detail),
    });
  };
}
