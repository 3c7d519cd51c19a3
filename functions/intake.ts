import { intake } from '../shared/deployed/intake.js';
import { headline } from '../shared/text/results.js';
import { type Handler, lambdaHandler } from './host.js';

export const handler: Handler = lambdaHandler('intake', async (payload, { ports, logger }) => {
  const report = await intake(ports, payload);
  for (const result of report.results ?? []) logger.info(headline(result), { result });
  if (report.error) logger.warn(report.error);
  return report;
});
