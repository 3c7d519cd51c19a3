import './small-heap.js';
import { sweep } from '../shared/deployed/sweep.js';
import { takePart } from '../shared/deployed/trial.js';
import { type Handler, lambdaHandler } from './host.js';

export const handler: Handler = lambdaHandler('sweep', async (payload, { ports, logger, until }) => {
  const trial = await takePart(ports, 'sweep', payload);
  if (trial) return trial;
  const report = await sweep(ports, until);
  const { changes, findings, notes, problems = [] } = report;
  logger.info('swept', { changes, findings, notes });
  for (const problem of problems) logger.error(problem);
  return report;
});
