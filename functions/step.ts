import { step } from '../shared/run/deployed/step.js';
import { type Handler, lambdaHandler } from './host.js';

export const handler: Handler = lambdaHandler('step', async (payload, { deployment, logger, until }) => {
  const output = await step(deployment, payload, until);
  logger.info(output.done ? 'done' : `waiting ${output.waitSeconds}s`, { ...output });
  return output;
});
