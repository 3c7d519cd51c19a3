import { step } from '../shared/deployed/step.js';
import { takePart } from '../shared/deployed/trial.js';
import { type Handler, lambdaHandler } from './host.js';

export const handler: Handler = lambdaHandler('step', async (payload, { ports, logger, until }) => {
  const trial = await takePart(ports, 'step', payload);
  if (trial) return trial;
  const output = await step(ports, payload, until);
  logger.info(output.done ? 'done' : `waiting ${output.waitSeconds}s`, { ...output });
  return output;
});
