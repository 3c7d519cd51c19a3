import './small-heap.js';
import { sweep } from '../shared/deployed/sweep.js';
import { type Handler, lambdaHandler } from './host.js';

export const handler: Handler = lambdaHandler('sweep', async (_payload, { ports, logger, until }) => {
  const report = await sweep(ports, until);
  const { changes, findings, notes, problems = [] } = report;
  logger.info('swept', { changes, findings, notes });
  for (const problem of problems) logger.error(problem);
  return report;
});
