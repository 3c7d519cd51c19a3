import { intake } from '../shared/run/deployed/intake.js';
import { headline } from '../shared/text/results.js';
import { type Handler, lambdaHandler } from './host.js';

export const handler: Handler = lambdaHandler('intake', async (payload, { deployment, logger }) => {
  const report = await intake(deployment, payload);
  for (const result of report.results ?? []) logger.info(headline(result), { result });
  if (report.error) logger.warn(report.error);
  return report;
});
