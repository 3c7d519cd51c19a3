import './small-heap.js';
import { sweep } from '../shared/run/deployed/sweep.js';
import { type Handler, lambdaHandler } from './host.js';

export const handler: Handler = lambdaHandler('sweep', async (_payload, { deployment, logger, until }) => {
  const report = await sweep(deployment, until);
  const { changes, findings, notes, problems = [] } = report;
  logger.info('swept', { changes, findings, notes });
  for (const problem of problems) logger.error(problem);
  return report;
});
