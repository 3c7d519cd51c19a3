import { messageOf, WrongCluster } from '../../errors.js';
import type { Check } from '../../model/check.js';

export type CheckResult = Omit<Check, 'name'>;

export const ok = (detail: string): CheckResult => ({ status: 'ok', detail });
export const skipped = (detail: string): CheckResult => ({ status: 'skipped', detail });
export const warning = (detail: string, remedy: string): CheckResult => ({ status: 'warning', detail, remedy });
export const failed = (detail: string, remedy: string): CheckResult => ({ status: 'failed', detail, remedy });

const MOST_NAMED = 5;

export function some(names: readonly string[]): string {
  return (
    names.slice(0, MOST_NAMED).join(', ') + (names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : '')
  );
}

/** Runs one check. An error makes that check fail, and stops no other. */
export async function runCheck(
  name: string,
  find: () => Promise<CheckResult>,
  remedy = 'Grant what is missing, or restore the connection.',
): Promise<Check> {
  const finding = await find().catch((error: unknown) => {
    if (error instanceof WrongCluster) throw error;
    return failed(messageOf(error), remedy);
  });
  return { name, ...finding };
}
