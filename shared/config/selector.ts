import { BadInput } from '../errors.js';
import { quoted } from '../printable.js';

const LONGEST = 4096;
const NAME = /^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/;
const PREFIX = /^(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/;
const WORD = '[^\\s!=<>(),]';
const PRESENCE = new RegExp(`^(!?)\\s*(${WORD}+)$`);
const COMPARISON = new RegExp(`^(${WORD}+)\\s*(==|=|!=|>|<)\\s*(${WORD}*)$`);
const MEMBERSHIP = new RegExp(`^(${WORD}+)\\s+(in|notin)\\s*\\(([^()]*)\\)$`);
const OPERATORS: Record<string, string> = {
  '=': 'In',
  '==': 'In',
  in: 'In',
  '!=': 'NotIn',
  notin: 'NotIn',
  '>': 'Gt',
  '<': 'Lt',
};

export interface Term {
  readonly key: string;
  readonly operator: string;
  readonly values?: string[];
}

/** Kubernetes' label selector syntax. An empty one is refused, since an unset shell variable would pick every node. */
export function parseSelector(text: string): { readonly matchExpressions: Term[] } {
  const refuse = (why: string): never => {
    throw new BadInput(`The selector ${quoted(text)} is not valid: ${why}.`);
  };
  if (text.trim() === '') refuse('it is empty');
  if (text.length > LONGEST) refuse(`it is longer than ${LONGEST} characters`);
  // A comma inside parentheses separates values, not terms.
  const matchExpressions = text.split(/,(?![^(]*\))/).map((part) => {
    const term =
      termOf(part.trim()) ?? refuse(`${quoted(part)} is not like a=b, a!=b, a in (b,c), a notin (b,c), a or !a`);
    const problem = problemWith(term);
    return problem ? refuse(problem) : term;
  });
  return { matchExpressions };
}

function termOf(text: string): Term | undefined {
  const [, not, present] = PRESENCE.exec(text) ?? [];
  if (present) return { key: present, operator: not ? 'DoesNotExist' : 'Exists' };
  const [, key, sign = '', values = ''] = COMPARISON.exec(text) ?? MEMBERSHIP.exec(text) ?? [];
  return key ? { key, operator: OPERATORS[sign] ?? '', values: values.split(',').map((it) => it.trim()) } : undefined;
}

function problemWith({ key, operator, values = [] }: Term): string | undefined {
  const [name = '', prefix, more] = key.split('/').reverse();
  if (!NAME.test(name) || more !== undefined || (prefix !== undefined && !PREFIX.test(prefix)))
    return `${quoted(key)} cannot be a label's key`;
  const badValue = values.find((value) => value !== '' && !NAME.test(value));
  if (badValue) return `${quoted(badValue)} cannot be a label's value`;
  const isNumeric = operator === 'Gt' || operator === 'Lt';
  return isNumeric && !/^\d+$/.test(values[0] ?? '') ? `${key} must be compared with a whole number` : undefined;
}
