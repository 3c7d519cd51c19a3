import type { Account } from '../../shared/model/account.js';
import { accountHeading, askedBy, costSentence, stagesSentence } from '../../shared/text/accounts.js';

/** A line keeps its colour apart from its text, so that control characters can be escaped before colour is added. */
export type Line = string | readonly [text: string, tone: 'bold' | 'dim' | 'green' | 'yellow' | 'red'];

export function accountLines(account: Account): Line[] {
  const { blockers, costs, moreCosts, askers = [], stages, hasEffects, endedAt } = account;
  const noCost = hasEffects && endedAt ? 'nothing was overridden, cut short or lost' : 'none is recorded';
  return [
    ...askers.map((asker) => `  asked for${askedBy(asker).replace(/^,/, '')}`),
    ...(stages.length > 0 ? [`  stages: ${stagesSentence(account)}`] : []),
    ...blockers.map(({ object, reason }) => `  waited: ${object} ${reason}`),
    ...costs.map((cost): Line => [`  cost: ${costSentence(cost)}`, 'red']),
    ...(moreCosts ? [`  cost: and at least ${moreCosts} more`] : []),
    ...(costs.length === 0 && stages.length > 0 ? [`  cost: ${noCost}`] : []),
  ];
}

export function historyLines(history: readonly Account[]): Line[] {
  if (history.length === 0) return ['The history has no such entry.'];
  return history.flatMap((account): Line[] => [[accountHeading(account), 'bold'], ...accountLines(account)]);
}
