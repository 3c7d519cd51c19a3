import { InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';
import * as z from 'zod';
import type { ClusterEntry } from '../config/clusters.js';
import { deployedName } from '../deployed-names.js';
import { Failure } from '../errors.js';
import type { RequestPayload } from '../events/request.js';
import { jsonOrNothing } from '../input/document.js';
import type { Report } from '../model/report.js';
import { MINUTE } from '../time.js';
import { called, clientSettings, writerSettings } from './calls.js';

const reportSchema = z.looseObject({ version: z.literal(1), exitCode: z.number().int().min(0).max(4) });

/** Sends a request to a cluster's deployed intake function. */
export async function invokeIntake(
  { clusterName, account, region }: Pick<ClusterEntry, 'clusterName' | 'account' | 'region'>,
  request: RequestPayload,
  abortSignal: AbortSignal,
): Promise<Report> {
  // Another account may have a cluster of the same name, and the credentials at hand may be that account's.
  const FunctionName = `${account ? `${account}:function:` : ''}${deployedName(clusterName, 'intake')}`;
  const settings = ['plan', 'status', 'history', 'doctor'].includes(request.action) ? clientSettings : writerSettings;
  const client = new LambdaClient(settings({ region, requestTimeout: 2 * MINUTE }));
  const command = new InvokeCommand({ FunctionName, Payload: JSON.stringify(request) });
  const answer = await called('lambda:InvokeFunction', () => client.send(command, { abortSignal }));
  const payload = jsonOrNothing(Buffer.from(answer.Payload ?? []).toString());
  if (!answer.FunctionError && reportSchema.safeParse(payload).success) return payload as Report;
  const message = z.object({ errorMessage: z.string() }).safeParse(payload).data?.errorMessage;
  throw new Failure(
    `The function ${FunctionName} failed: ${message ?? 'its answer is no report that this drainward can read'}`,
  );
}
