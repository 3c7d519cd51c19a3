import { distance } from 'fastest-levenshtein';

const LONGEST_WORD = 300;

/** A sentence to append to an error, or nothing if no candidate is close. */
export function suggestion(word: string, candidates: readonly string[]): string {
  if (word.length > LONGEST_WORD) return '';
  const gap = (candidate: string): number => distance(word.toLowerCase(), candidate.toLowerCase());
  const [closest] = candidates.toSorted((a, b) => gap(a) - gap(b));
  const isClose = closest !== undefined && gap(closest) <= Math.max(2, word.length / 3);
  return isClose ? ` Did you mean "${closest}"?` : '';
}
