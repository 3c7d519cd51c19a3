import type { Outcome, Result } from '../model/result.js';
import { SOURCES } from '../names.js';
import { counted, printable, shellWord, shortened } from '../printable.js';
import { costSentence, isCostly } from '../text/accounts.js';
import { sentence } from '../text/blockers.js';
import { headline } from '../text/results.js';
import { OUTCOME_TYPES } from './types.js';
import { alertsFor, slackMessage } from './webhook.js';

export type OutcomeType = keyof typeof OUTCOME_TYPES;

const MOST_BLOCKERS = 20;
const MOST_IN_SUMMARY = 3;
const MOST_DEEDS = 8;
const ROUTINE: readonly Outcome[] = [
  'started',
  'drained',
  'released',
  'handed-over',
  'freed',
  'finished',
  'restored',
  'rolled',
  'gone',
  'nothing',
  'ignored',
  'scheduled',
];

export interface Occasion {
  readonly cluster: string;
  /** Other accounts and regions may have a cluster of the same name. */
  readonly site?: { readonly account?: string; readonly region?: string };
  readonly now: number;
  /** A failure is also announced while the work is tried again. */
  readonly isOver: boolean;
  /** What the work is about, where that outlasts the result's target, whose Node may go or come back by another name. */
  readonly subject?: string;
}

/** `summary` is for people, and `chat`, `slack` and `alerts` say the same in other formats. The rest is for programs. */
export function outcomeEvent(
  stage: OutcomeType,
  result: Result,
  { cluster, site, now, isOver, subject = result.instanceId ?? result.target }: Occasion,
): { source: string; type: string; detail: object } {
  const { blockers, notes, account, wouldHave = [], plan } = result;
  const costs = account?.costs ?? [];
  const needsPerson = notes.some(({ kind }) => kind === 'left-for-repair' || kind === 'not-rescheduled');
  const needsAttention = needsPerson || !ROUTINE.includes(result.outcome) || costs.some(isCostly);
  const next = needsAttention ? nextCommand(result, cluster) : undefined;
  const lead = `drainward on ${cluster}: ${headline(result)}${result.cause ? ` (cause: ${result.cause})` : ''}.`;
  const lines = [
    ...some([...blockers, ...notes].map(sentence), MOST_IN_SUMMARY, 'more finding'),
    ...some(
      wouldHave.map((deed) => `It ${deed}.`),
      MOST_DEEDS,
      'more step',
    ),
    ...some(
      costs.map((cost) => `Cost: ${costSentence(cost)}.`),
      MOST_IN_SUMMARY,
      'more cost',
    ),
  ];
  const detail = {
    version: 1,
    cluster,
    ...result,
    blockers: blockers.slice(0, MOST_BLOCKERS),
    notes: notes.slice(0, MOST_BLOCKERS),
    wouldHave: result.wouldHave?.slice(0, 10 * MOST_BLOCKERS),
    plan: plan && { ...plan, blockers: plan.blockers.slice(0, MOST_BLOCKERS) },
    needsAttention,
    next,
    summary: plain([lead, ...lines.map(closed), ...(next ? [`Next: ${next}`] : [])].join(' ')),
    chat: chatMessage(lead, lines, next, `${cluster}/${result.target}`),
    slack: slackMessage({
      lead,
      lines: site ? [...lines, `The cluster is in ${site.region} of the account ${site.account}.`] : lines,
      next,
    }),
    alerts:
      stage === 'started'
        ? []
        : alertsFor(
            { lead, lines, next },
            { labels: { cluster, ...site, subject, cause: result.cause }, isOver, needsAttention, now },
          ),
  };
  return { source: SOURCES.outcomes, type: OUTCOME_TYPES[stage], detail };
}

/** A line that ends in a command must not run on into the next, or somebody would copy both as one. */
function closed(line: string): string {
  return line.endsWith('.') ? line : `${line};`;
}

function some(lines: readonly string[], most: number, noun: string): string[] {
  return lines.length > most ? [...lines.slice(0, most), `And ${counted(lines.length - most, noun)}.`] : [...lines];
}

/** Suggests a command with `--remote`, because whoever is paged may have no kubeconfig at hand. */
function nextCommand({ outcome, target }: Result, cluster: string): string {
  const looks = outcome === 'blocked' || outcome === 'reported' || outcome === 'refused' ? 'status' : 'history';
  const isRoll = target.startsWith('roll/');
  const words = isRoll ? ['status'] : outcome === 'failed' ? ['doctor'] : [looks, target];
  return ['drainward', ...words, '--cluster', cluster, '--remote'].map(shellWord).join(' ');
}

/** Replaces quotes and backslashes, because EventBridge pastes the text into a JSON string without escaping it. */
function plain(text: string): string {
  return printable(text).replace(/["\\]/g, "'");
}

/**
 * Builds a custom notification for Amazon Q. The text may quote a webhook, so it goes in a code block, where it cannot
 * mention anyone or make a link.
 */
function chatMessage(lead: string, lines: readonly string[], next: string | undefined, threadId: string): object {
  const inert = (text: string): string => plain(text).replaceAll('`', "'").replaceAll('<', '‹').replaceAll('>', '›');
  return {
    version: '1.0',
    source: 'custom',
    content: {
      textType: 'client-markdown',
      title: shortened(
        inert(
          lead
            .split(': ')
            .slice(0, 2)
            .join(': ')
            .replace(/ \(cause$/, ''),
        ),
        250,
      ),
      description: `\`\`\`\n${shortened([lead, ...lines].map(inert).join('\n'), 7900)}\n\`\`\``,
      nextSteps: next ? [`\`${shortened(inert(next), 340)}\``] : undefined,
    },
    metadata: { threadId },
  };
}
