import type { AccountState } from '../account.js';
import { type AwsEvent, envelope } from '../events.js';
import { AwsError } from '../model.js';
import { awsJson, type Input } from '../protocols.js';
import { list, type Service } from './service.js';

const MAX_ENTRIES = 10;
const MAX_BYTES = 1024 * 1024;

export type Deliver = (event: AwsEvent, bus: string) => void;

/** Any bus name is accepted: EventBridge reports success for a bus that does not exist. */
export function eventBridge(deliver: Deliver, account: AccountState): Service {
  function put(entry: Input): Input {
    const rejection = reject(entry);
    if (rejection) return rejection;
    const event = envelope(String(entry.Source), String(entry.DetailType), JSON.parse(String(entry.Detail)), {
      resources: list(entry.Resources),
      time: typeof entry.Time === 'number' ? new Date(entry.Time * 1000) : undefined,
    });
    deliver(event, busName(entry.EventBusName));
    return { EventId: event.id };
  }

  return {
    protocol: awsJson,
    actions: {
      DescribeEventBus({ Name }) {
        if (!account.buses.has(busName(Name)))
          throw new AwsError('ResourceNotFoundException', `Event bus ${busName(Name)} does not exist.`);
        return { Name: busName(Name) };
      },
      PutEvents(input, { partial }) {
        const entries = list<Input>(input.Entries);
        if (entries.length < 1 || entries.length > MAX_ENTRIES) {
          throw new AwsError('ValidationException', `'entries' must have between 1 and ${MAX_ENTRIES} members`);
        }
        if (Buffer.byteLength(JSON.stringify(entries)) >= MAX_BYTES) {
          throw new AwsError('ValidationException', 'Total size of the entries in the request is over the limit.');
        }
        const Entries = entries.map((entry, index) =>
          partial && index % 2 === 0 ? failure('InternalFailure', 'Internal service failure') : put(entry),
        );
        return { Entries, FailedEntryCount: Entries.filter(({ ErrorCode }) => ErrorCode).length };
      },
    },
  };
}

export function busName(nameOrArn: unknown): string {
  return String(nameOrArn ?? 'default').replace(/^arn:.*:event-bus\//, '');
}

function failure(ErrorCode: string, ErrorMessage: string): Input {
  return { ErrorCode, ErrorMessage };
}

function reject(entry: Input): Input | undefined {
  const missing = ['Source', 'DetailType', 'Detail'].find((field) => !entry[field]);
  if (missing) return failure('InvalidArgument', `Parameter ${missing} is not valid. Reason: it is required.`);
  if (String(entry.Source).startsWith('aws.')) {
    return failure('NotAuthorizedForSourceException', 'Not authorized for the source.');
  }
  if (String(entry.DetailType).length > 128) return failure('InvalidArgument', 'Parameter DetailType is too long.');
  return isJsonObject(String(entry.Detail)) ? undefined : failure('MalformedDetail', 'Detail is malformed.');
}

function isJsonObject(text: string): boolean {
  try {
    return JSON.parse(text)?.constructor === Object;
  } catch {
    return false;
  }
}
