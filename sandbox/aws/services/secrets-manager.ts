import { randomUUID } from 'node:crypto';
import type { AccountState } from '../account.js';
import { AwsError, arn } from '../model.js';
import { awsJson, type Input } from '../protocols.js';
import type { Service } from './service.js';

/** Secrets Manager adds six characters of its own to a secret's name, which a policy has to allow for. */
export function secretArn(nameOrArn: string): string {
  return nameOrArn.startsWith('arn:') ? nameOrArn : arn('secretsmanager', `secret:${nameOrArn}-AbCdEf`);
}

/** `secrets` holds each secret's current value by its name. */
export function secretsManager(secrets: Map<string, string>, account: AccountState): Service {
  function refuseIfDeleted(name: string): void {
    if (account.deletedSecrets.has(name))
      throw new AwsError(
        'InvalidRequestException',
        "You can't perform this operation on the secret because it is scheduled for deletion.",
      );
  }
  function find({ SecretId }: Input): { Name: string; ARN: string } {
    const Name = [...secrets.keys()].find((name) =>
      [name, secretArn(name), arn('secretsmanager', `secret:${name}`)].includes(String(SecretId)),
    );
    if (Name === undefined) {
      throw new AwsError('ResourceNotFoundException', "Secrets Manager can't find the specified secret.");
    }
    return { Name, ARN: secretArn(Name) };
  }

  function store(Name: string, { SecretString }: Input): Input {
    refuseIfDeleted(Name);
    secrets.set(Name, String(SecretString));
    return { Name, ARN: secretArn(Name), VersionId: randomUUID() };
  }

  return {
    protocol: awsJson,
    actions: {
      DescribeSecret: find,
      GetSecretValue(input) {
        const secret = find(input);
        refuseIfDeleted(secret.Name);
        return { ...secret, SecretString: secrets.get(secret.Name) };
      },
      PutSecretValue: (input) => store(find(input).Name, input),
      UpdateSecret: (input) => store(find(input).Name, input),
      RestoreSecret(input) {
        account.deletedSecrets.delete(find(input).Name);
        return find(input);
      },
      CreateSecret(input) {
        const name = String(input.Name);
        if (!/^[\w/+=.@-]{1,512}$/.test(name)) throw new AwsError('ValidationException', 'Invalid name.');
        refuseIfDeleted(name);
        if (secrets.has(name)) {
          throw new AwsError(
            'ResourceExistsException',
            `The operation failed because the secret ${name} already exists.`,
          );
        }
        return store(name, input);
      },
    },
  };
}
