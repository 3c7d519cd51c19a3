import {
  CreateSecretCommand,
  GetSecretValueCommand,
  PutSecretValueCommand,
  SecretsManagerClient,
} from '@aws-sdk/client-secrets-manager';
import * as z from 'zod';
import { Failure } from '../errors.js';
import { jsonOrNothing } from '../input/document.js';
import { called, clientSettings, hasCode, writerSettings } from './calls.js';

const credentialsSchema = z.object({
  server: z.url({ protocol: /^https$/ }),
  token: z.string().trim().min(1),
  /** PEM. Without it, the server must have a publicly trusted certificate. */
  ca: z.string().optional(),
});
export type Credentials = z.output<typeof credentialsSchema>;

export class Secrets {
  private readonly client = new SecretsManagerClient(clientSettings());
  private readonly writer = new SecretsManagerClient(writerSettings());

  async read(SecretId: string): Promise<Credentials> {
    const answer = await called('secretsmanager:GetSecretValue', () =>
      this.client.send(new GetSecretValueCommand({ SecretId })),
    );
    const parsed = credentialsSchema.safeParse(jsonOrNothing(answer.SecretString ?? ''));
    // Says nothing of the content, which must not reach a log.
    if (!parsed.success)
      throw new Failure(`The secret ${SecretId} must be JSON with an https server, a token and a ca.`);
    return parsed.data;
  }

  async write(name: string, credentials: Credentials): Promise<void> {
    const SecretString = JSON.stringify(credentials);
    try {
      const command = new CreateSecretCommand({
        Name: name,
        SecretString,
        Description: "drainward's access to its cluster",
      });
      await called('secretsmanager:CreateSecret', () => this.writer.send(command));
    } catch (error) {
      if (!hasCode(error, 'ResourceExistsException')) throw error;
      const command = new PutSecretValueCommand({ SecretId: name, SecretString });
      await called('secretsmanager:PutSecretValue', () => this.writer.send(command));
    }
  }
}
