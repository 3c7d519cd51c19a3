import * as z from 'zod';
import { BadInput } from '../errors.js';
import { quoted } from '../printable.js';
import { suggestion } from './suggest.js';

const MOST_PROBLEMS = 20;

/** Throws one error that names every problem. */
export function validate<T>(schema: z.ZodType<T>, value: unknown, source: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  throw invalid(source, problemsWith(schema, value));
}

export function problemsWith(schema: z.ZodType, value: unknown): string[] {
  return schema.safeParse(value, { reportInput: true, error: knownKeysOf }).error?.issues.flatMap(describe) ?? [];
}

export function invalid(source: string, problems: string[]): BadInput {
  const shown = problems.slice(0, MOST_PROBLEMS);
  if (problems.length > shown.length) shown.push(`and ${problems.length - shown.length} more`);
  return new BadInput(`Cannot use ${source}:${shown.map((problem) => `\n  ${problem}`).join('')}`);
}

/** Only the error map sees the schema, so it passes the known keys on as the issue's message. */
function knownKeysOf(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code !== 'unrecognized_keys' || !(issue.inst instanceof z.ZodObject)) return undefined;
  return Object.keys(issue.inst.shape).join(' ');
}

function describe(issue: z.core.$ZodIssue): string[] {
  const path = issue.path.map(String);
  if (issue.code === 'unrecognized_keys') {
    const known = issue.message.split(' ');
    // Only the first few are shown, and a suggestion is costly.
    const hint = (key: string, index: number): string => (index < MOST_PROBLEMS ? suggestion(key, known) : '');
    return issue.keys.map((key, index) => `unknown key ${quoted([...path, key].join('.'))}.${hint(key, index)}`);
  }
  const subject = path.length > 0 ? path.join('.') : 'the whole';
  if (issue.input === undefined && issue.code !== 'custom') return [`${subject} is missing`];
  const given = typeof issue.input === 'object' || issue.input === undefined ? '' : ` (it is ${quoted(issue.input)})`;
  return [`${subject} ${requirement(issue)}${given}`];
}

function requirement(issue: z.core.$ZodIssue): string {
  if (issue.code === 'invalid_value') return `must be ${issue.values.map(String).join(' or ')}`;
  if (issue.code === 'invalid_type' && issue.message.startsWith('Invalid input')) {
    return `must be of type ${issue.expected}`;
  }
  return /^[a-z]/.test(issue.message) ? issue.message : `is not valid: ${issue.message}`;
}
