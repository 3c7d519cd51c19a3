import { isoTime, printable, shortened } from '../printable.js';
import { DAY, HOUR, MINUTE } from '../time.js';

// The bodies that EventBridge posts to a webhook. It only picks one out of the event, so each is built whole here.

/** Slack refuses a section of more than 3,000 characters. */
const LONGEST_SECTION = 2900;
/** A drain says that it is blocked only once, so its alert must outlast it. This ends one whose resolution was lost. */
const BLOCKED_LASTS = 7 * DAY;
const TROUBLE_LASTS = HOUR;

export interface Message {
  readonly lead: string;
  readonly lines: readonly string[];
  readonly next?: string;
}

/** Escaped and in plain text, what a pod or a webhook has said can mention nobody and make no link. */
export function slackMessage({ lead, lines, next }: Message): object {
  const escaped = (parts: readonly string[]): string =>
    shortened(
      parts.map(printable).join('\n').replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;'),
      LONGEST_SECTION,
    );
  const sections = [[lead], lines, next ? [`Next: ${next}`] : []].filter(({ length }) => length > 0);
  return {
    text: escaped([lead]),
    mrkdwn: false,
    unfurl_links: false,
    blocks: sections.map((parts) => ({
      type: 'section',
      text: { type: 'plain_text', text: escaped(parts), emoji: false },
    })),
  };
}

export interface Alerting {
  /** They are the same in every event about one piece of work, since Alertmanager tells alerts apart by them. */
  readonly labels: Readonly<Record<string, string | undefined>>;
  readonly isOver: boolean;
  readonly needsAttention: boolean;
  readonly now: number;
}

/** One alert lasts while the work is held up. Another tells of an end that somebody should look at. */
export function alertsFor({ lead, lines, next }: Message, { labels, isOver, needsAttention, now }: Alerting): object[] {
  const alert = (alertname: string, lasts: number): object => ({
    labels: { alertname, ...labels },
    annotations: { summary: printable(lead), description: lines.map(printable).join('\n'), next },
    // Alertmanager takes an alert for resolved only if its end has passed by its own clock.
    startsAt: isoTime(now - MINUTE),
    endsAt: isoTime(now - MINUTE + lasts),
  });
  const blocked = alert('DrainwardBlocked', isOver ? 0 : BLOCKED_LASTS);
  return isOver && needsAttention ? [blocked, alert('DrainwardTrouble', TROUBLE_LASTS)] : [blocked];
}
