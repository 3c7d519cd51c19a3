import { DescribeEventBusCommand, EventBridgeClient, PutEventsCommand } from '@aws-sdk/client-eventbridge';
import { Failure, isTransient, messageOf } from '../errors.js';
import { backoff, chunks, sleep } from '../wait.js';
import { called, hasCode, writerSettings } from './calls.js';

export interface BusEvent {
  readonly source: string;
  readonly type: string;
  readonly detail: object;
}

const MOST_ENTRIES = 10;
const ATTEMPTS = 5;

export class Bus {
  private readonly client = new EventBridgeClient(writerSettings());

  constructor(readonly name: string) {}

  /** PutEvents reports success for a bus that does not exist, so only this call can tell. */
  async exists(abortSignal: AbortSignal): Promise<boolean> {
    const command = new DescribeEventBusCommand({ Name: this.name });
    return called('events:DescribeEventBus', () => this.client.send(command, { abortSignal })).then(
      () => true,
      (error: unknown) => (hasCode(error, 'ResourceNotFoundException') ? false : Promise.reject(error)),
    );
  }

  /** Tries every batch, and then throws if any event is still not on the bus. */
  async put(events: readonly BusEvent[], signal: AbortSignal): Promise<void> {
    let rejected: { event: BusEvent; reason: string; canRetry: boolean }[] = [];
    const lost: typeof rejected = [];
    for (let attempt = 0, waiting = events; waiting.length > 0; attempt++) {
      if (attempt > 0) await sleep(backoff(attempt, 50, 1000), signal);
      rejected = [];
      for (const batch of chunks(waiting, MOST_ENTRIES)) rejected.push(...(await this.putBatch(batch, signal)));
      const again = rejected.filter(({ canRetry }) => canRetry && attempt + 1 < ATTEMPTS);
      lost.push(...rejected.filter((each) => !again.includes(each)));
      waiting = again.map(({ event }) => event);
    }
    if (lost[0])
      throw new Failure(`${lost.length} of ${events.length} events are not on the bus: ${lost[0].reason}`, true);
  }

  /** PutEvents answers HTTP 200 even when it rejects entries, so each entry is checked. */
  private async putBatch(
    batch: readonly BusEvent[],
    abortSignal: AbortSignal,
  ): Promise<{ event: BusEvent; reason: string; canRetry: boolean }[]> {
    const Entries = batch.map(({ source, type, detail }) => ({
      EventBusName: this.name,
      Source: source,
      DetailType: type,
      Detail: JSON.stringify(detail),
    }));
    try {
      const answer = await called('events:PutEvents', () =>
        this.client.send(new PutEventsCommand({ Entries }), { abortSignal }),
      );
      return batch.flatMap((event, index) => {
        const { ErrorCode, ErrorMessage } = answer.Entries?.[index] ?? {};
        return ErrorCode
          ? [{ event, reason: `${ErrorCode}: ${ErrorMessage}`, canRetry: /Internal|Throttl/.test(ErrorCode) }]
          : [];
      });
    } catch (error) {
      return batch.map((event) => ({
        event,
        reason: messageOf(error),
        canRetry: isTransient(error) && !abortSignal.aborted,
      }));
    }
  }
}
