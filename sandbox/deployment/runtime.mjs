// Stands in for Lambda's runtime: loads one bundle, and runs its handler for each message.
// Plain JavaScript, because it runs on whichever Node the bundle is being tried on.
import { pathToFileURL } from 'node:url';

const { handler } = await import(pathToFileURL(process.argv[2]).href);

process.on('disconnect', () => process.exit());
process.on('message', ({ id, payload, timeoutMs }) => {
  const end = Date.now() + timeoutMs;
  const context = {
    awsRequestId: `request-${id}`,
    functionName: process.env.AWS_LAMBDA_FUNCTION_NAME,
    invokedFunctionArn: `arn:aws:lambda:us-east-1:123456789012:function:${process.env.AWS_LAMBDA_FUNCTION_NAME}`,
    getRemainingTimeInMillis: () => end - Date.now(),
  };
  const answer = (fields) => {
    const { maxRSS, userCPUTime, systemCPUTime } = process.resourceUsage();
    process.send({ id, peakMegabytes: maxRSS / 1024, cpuSeconds: (userCPUTime + systemCPUTime) / 1e6, ...fields });
  };
  handler(payload, context).then(
    (result) => answer({ result }),
    (error) => answer({ error: { name: error.name, message: error.message } }),
  );
});
process.send({ id: 0 });
