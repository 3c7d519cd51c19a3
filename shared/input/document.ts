import { BadInput, messageOf } from '../errors.js';
import { printable, quoted } from '../printable.js';

/** An EventBridge event is under 1 MB; UTF-16, indentation and a queue's wrapping can make it several times that. */
export const LIMITS = {
  bytes: 8 * 2 ** 20,
  yamlBytes: 256 * 1024,
  depth: 32,
  yamlAliases: 100,
  events: 10_000,
} as const;

export function parseJson(text: string, source: string): unknown {
  if (text.trim() === '') throw new BadInput(`Cannot use ${source}: it is empty`);
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new BadInput(`Cannot use ${source}: it is not JSON (${printable(messageOf(error))})`);
  }
  return withinDepth(value, source);
}

/** JSON is YAML too. Unlike `JSON.parse`, this refuses a key that is given twice. */
export async function parseYaml(text: string, source: string): Promise<unknown> {
  if (text.length > LIMITS.yamlBytes) throw new BadInput(`Cannot use ${source}: it is larger than 256 KiB`);
  // The package is CommonJS, so in a bundle its chunk has only a default export.
  const { parseDocument, visit, isScalar } = (await import('yaml')).default;
  let value: unknown;
  try {
    const document = parseDocument(text.replace(/\r\n?/g, '\n'), { merge: true, logLevel: 'error', uniqueKeys: false });
    const [problem] = [...document.errors, ...document.warnings];
    if (problem) throw problem;
    // Check for repeated keys here, because the library's own check compares every pair and is slow on a large map.
    visit(document, {
      Map(_, { items }) {
        const seen = new Set<unknown>();
        for (const key of items.flatMap((item) => (isScalar(item.key) ? [item.key.value] : []))) {
          if (seen.size === seen.add(key).size)
            throw new Error(`keys must be unique, and ${quoted(key)} is given twice`);
        }
      },
    });
    value = document.toJS({ maxAliasCount: LIMITS.yamlAliases });
  } catch (error) {
    const reason = messageOf(error).split('\n')[0]?.replace(/:$/, '') ?? '';
    if (reason.includes('call stack')) throw tooDeep(source);
    throw new BadInput(`Cannot use ${source}: it is not valid YAML or JSON (${reason})`);
  }
  return withinDepth(value, source);
}

function withinDepth(value: unknown, source: string): unknown {
  const hasParts = (each: unknown): each is object => typeof each === 'object' && each !== null;
  let level = new Set([value].filter(hasParts));
  for (let depth = 0; level.size > 0; depth++) {
    const next = new Set<object>();
    for (const each of level) {
      for (const part of Array.isArray(each) ? each : Object.values(each)) {
        if (depth >= LIMITS.depth) throw tooDeep(source);
        if (hasParts(part)) next.add(part);
      }
    }
    level = next;
  }
  return value;
}

function tooDeep(source: string): BadInput {
  return new BadInput(`Cannot use ${source}: it is nested more than ${LIMITS.depth} levels deep`);
}

export function jsonOrNothing(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
