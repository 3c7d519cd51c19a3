import { setTimeout as sleep } from 'node:timers/promises';

/** EventBridge gives up on an answer after five seconds, and tries again only after these statuses and those from 500. */
const ANSWERS_WITHIN = 5000;
const RETRIED = [401, 407, 409, 429];
/** The real one makes 185 tries within a day. */
const MOST_TRIES = 5;

/** Posts as an API destination does, and rejects with what the dead letter would say. The real one needs HTTPS. */
export async function postAsEventBridge(url: string, payload: unknown, signal: AbortSignal): Promise<void> {
  for (let tries = 1; ; tries++) {
    const status = await fetch(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json; charset=utf-8' },
      body: JSON.stringify(payload),
      redirect: 'manual',
      signal: AbortSignal.any([signal, AbortSignal.timeout(ANSWERS_WITHIN)]),
    }).then(
      (answer) => answer.text().then(() => answer.status),
      () => 504,
    );
    if (status < 300) return;
    if (tries === MOST_TRIES || (status < 500 && !RETRIED.includes(status)))
      throw new Error(`The API destination answered ${status}`);
    await sleep(100 * 2 ** tries, undefined, { signal });
  }
}
