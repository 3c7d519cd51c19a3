import { isDeepStrictEqual } from 'node:util';

/**
 * How two lists of events differ from each other, or from the scenario. Both must have the same events, as often. Some
 * events race even on one kubelet, so only those that share one of the scenario's `orders` must come in the same order.
 */
export function disagreements({ orders, ignored = [] }, sides) {
  const found = [];
  for (const [side, names] of Object.entries(sides)) {
    for (const order of orders) {
      const seen = names.filter((name) => order.includes(name));
      if (!isDeepStrictEqual(seen, order))
        found.push(`Expected: ${order.join(', ')}\nThe ${side} kubelet: ${seen.join(', ')}`);
    }
  }
  for (const name of new Set([...sides.real, ...sides.simulated])) {
    const [real, simulated] = [sides.real, sides.simulated].map((all) => all.filter((each) => each === name).length);
    if (real !== simulated && !ignored.includes(name))
      found.push(`Times that "${name}" happened: ${real} on the real kubelet, ${simulated} on the simulated one`);
  }
  return found;
}
