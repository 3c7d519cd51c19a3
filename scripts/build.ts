import { build, TARGETS, type Target } from './bundles.js';

function isTarget(name: string): name is Target {
  return TARGETS.some((target) => target === name);
}

const asked = process.argv.slice(2);
const unknown = asked.filter((name) => !isTarget(name));
if (unknown.length > 0) {
  console.error(`Nothing to build by the name of ${unknown.join(', ')}. The targets are ${TARGETS.join(', ')}.`);
  process.exit(2);
}
await build(asked.length > 0 ? asked.filter(isTarget) : TARGETS);
