/** These differ from one run to the next. The long character class is the alphabet of generated pod names. */
const VARIABLES: readonly (readonly [pattern: RegExp, placeholder: string])[] = [
  [/\d{4}-\d\d-\d\dT[\d:.]+Z/g, '<time>'],
  [/\b\d\d:\d\d:\d\d\b/g, '<clock>'],
  [/(\+|after )(\d+(\.\d+)?(ms|[hms]))+/g, '$1<duration>'],
  [/(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?-[bcdfghjklmnpqrstvwxz2456789]{5}\b/g, '-<id>'],
  [/for about \d+s|and none was Ready yet when drainward last looked/g, '<length>'],
  [/\bi-[0-9a-f]{17}\b/g, '<instance>'],
  [/127\.0\.0\.1:\d+/g, '<address>'],
];

/** Matches a line about a wait, up to the object that was waited for. */
const WAIT = /^(<clock> \S+ {2}waiting| {2}waited): \S+/;

function sorted(text: string, separator: string): string {
  return text.split(separator).sort().join(separator);
}

function maskedLines(page: string): string[] {
  const unwrapped = page.replace(/(?<=^```text\n).*?(?=\n```$)/gms, (message) => message.replaceAll('\n', ' '));
  return VARIABLES.reduce((text, [pattern, to]) => text.replace(pattern, to), unwrapped).split('\n');
}

/** A brief wait is seen in one run and missed in the next, so waits are compared only where both pages have them. */
function withWaitsLast(lines: readonly string[], others: readonly string[]): string[] {
  const subjectOf = (line: string): string | undefined => WAIT.exec(line)?.[0];
  const shared = new Set(others.map(subjectOf));
  const waits = lines.filter((line) => WAIT.test(line) && shared.has(subjectOf(line)));
  return [...lines.filter((line) => !WAIT.test(line)), ...[...new Set(waits)].sort(), ''];
}

/** Pods stop side by side, so neither the progress lines nor the stages come in a fixed order. */
function inFixedOrder(lines: readonly string[]): string {
  return lines
    .join('\n')
    .replace(/^<clock> .*(\n<clock> .*)*/gm, (progress) => sorted(progress, '\n'))
    .replace(/(?<=^ {2}stages: ).*/gm, (stages) => sorted(stages, ', '));
}

/** Strips from two versions of a page what depends on time and chance. They are then equal if it is up to date. */
export function comparable(written: string, fresh: string): [written: string, fresh: string] {
  const [before, after] = [maskedLines(written), maskedLines(fresh)];
  return [inFixedOrder(withWaitsLast(before, after)), inFixedOrder(withWaitsLast(after, before))];
}
