import type { Result } from '../model/result.js';
import { SOURCES } from '../names.js';
import { counted, printable } from '../printable.js';
import { sentence } from '../text/blockers.js';
import { headline } from '../text/results.js';
import { OUTCOME_TYPES } from './types.js';

export type Stage = keyof typeof OUTCOME_TYPES;

const MOST_BLOCKERS = 20;
const MOST_IN_SUMMARY = 3;

/** `summary` is for people, on one line. The rest is for programs. */
export function outcomeEvent(
  stage: Stage,
  result: Result,
  cluster: string,
): { source: string; type: string; detail: object } {
  const all = [...result.blockers, ...result.notes];
  const more = all.length > MOST_IN_SUMMARY ? [`And ${counted(all.length - MOST_IN_SUMMARY, 'more finding')}.`] : [];
  const lead = `drainward on ${cluster}: ${headline(result)} (cause: ${result.cause}).`;
  // EventBridge pastes it into a JSON string without escaping.
  const summary = printable([lead, ...all.slice(0, MOST_IN_SUMMARY).map(sentence), ...more].join(' ')).replace(
    /["\\]/g,
    "'",
  );
  const blockers = result.blockers.slice(0, MOST_BLOCKERS);
  const detail = { version: 1, cluster, ...result, blockers, notes: result.notes.slice(0, MOST_BLOCKERS), summary };
  return { source: SOURCES.outcomes, type: OUTCOME_TYPES[stage], detail };
}
