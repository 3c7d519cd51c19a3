import { messageOf, WrongCluster } from '../../errors.js';
import type { Check } from '../../model/check.js';

export type Finding = Omit<Check, 'name'>;

export const ok = (detail: string): Finding => ({ status: 'ok', detail });
export const skipped = (detail: string): Finding => ({ status: 'skipped', detail });
export const warning = (detail: string, remedy: string): Finding => ({ status: 'warning', detail, remedy });
export const failed = (detail: string, remedy: string): Finding => ({ status: 'failed', detail, remedy });

const MOST_NAMED = 5;

export function some(names: readonly string[]): string {
  return (
    names.slice(0, MOST_NAMED).join(', ') + (names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : '')
  );
}

/** Runs one check. An error makes that check fail, and stops no other. */
export async function check(
  name: string,
  find: () => Promise<Finding>,
  remedy = 'Grant what is missing, or restore the connection.',
): Promise<Check> {
  const finding = await find().catch((error: unknown) => {
    if (error instanceof WrongCluster) throw error;
    return failed(messageOf(error), remedy);
  });
  return { name, ...finding };
}
