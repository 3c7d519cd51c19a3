import {
  CreateSecretCommand,
  GetSecretValueCommand,
  PutSecretValueCommand,
  RestoreSecretCommand,
  SecretsManagerClient,
  UpdateSecretCommand,
} from '@aws-sdk/client-secrets-manager';
import * as z from 'zod';
import { Failure, messageOf } from '../errors.js';
import { jsonOrNothing } from '../input/document.js';
import { type AwsSettings, called, clientSettings, hasCode, writerSettings } from './calls.js';

const credentialsSchema = z.object({
  server: z.url({ protocol: /^https$/ }),
  token: z.string().trim().min(1),
  /** PEM. Without it, the server must have a publicly trusted certificate. */
  ca: z.string().optional(),
});
export type Credentials = z.output<typeof credentialsSchema>;

export interface SecretAddress {
  readonly name: string;
  readonly keyArn?: string;
}

export class Secrets {
  private readonly client: SecretsManagerClient;
  private readonly writer: SecretsManagerClient;

  constructor(settings?: AwsSettings) {
    this.client = new SecretsManagerClient(clientSettings(settings));
    this.writer = new SecretsManagerClient(writerSettings(settings));
  }

  async read(SecretId: string): Promise<Credentials> {
    const answer = await called('secretsmanager:GetSecretValue', () =>
      this.client.send(new GetSecretValueCommand({ SecretId })),
    );
    const parsed = credentialsSchema.safeParse(jsonOrNothing(answer.SecretString ?? ''));
    // The error does not quote the secret, which must not reach a log.
    if (!parsed.success)
      throw new Failure(`The secret ${SecretId} must be JSON with an https server, a token and a ca.`);
    return parsed.data;
  }

  /** Without `keyArn`, a new secret gets the default key of Secrets Manager, and an existing one keeps its key. */
  async write({ name, keyArn: KmsKeyId }: SecretAddress, credentials: Credentials): Promise<void> {
    const SecretString = JSON.stringify(credentials);
    try {
      const command = new CreateSecretCommand({
        Name: name,
        SecretString,
        KmsKeyId,
        Description: "drainward's access to its cluster",
      });
      await called('secretsmanager:CreateSecret', () => this.writer.send(command));
      return;
    } catch (error) {
      // A secret that has been deleted holds its name for up to 30 days.
      const isDeleted = hasCode(error, 'InvalidRequestException') && /deletion/.test(messageOf(error));
      if (!isDeleted && !hasCode(error, 'ResourceExistsException')) throw error;
      if (isDeleted)
        await called('secretsmanager:RestoreSecret', () =>
          this.writer.send(new RestoreSecretCommand({ SecretId: name })),
        );
    }
    const value = { SecretId: name, SecretString };
    if (KmsKeyId)
      await called('secretsmanager:UpdateSecret', () =>
        this.writer.send(new UpdateSecretCommand({ ...value, KmsKeyId })),
      );
    else await called('secretsmanager:PutSecretValue', () => this.writer.send(new PutSecretValueCommand(value)));
  }
}
