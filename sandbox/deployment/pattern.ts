/**
 * EventBridge's matching, for patterns of exact values. Any other pattern throws, so that a rule cannot use a feature
 * that the tests do not simulate.
 */
export function matches(pattern: unknown, event: unknown): boolean {
  if (Array.isArray(event)) return event.some((each) => matches(pattern, each));
  if (Array.isArray(pattern)) {
    if (pattern.some((value) => typeof value === 'object')) throw new Error('The sandbox matches only exact values');
    return pattern.includes(event);
  }
  if (typeof pattern !== 'object' || pattern === null)
    throw new Error(`A pattern's leaves must be lists, not ${pattern}`);
  const fields = typeof event === 'object' && event !== null ? (event as Record<string, unknown>) : {};
  return Object.entries(pattern).every(([key, inner]) => matches(inner, fields[key]));
}
