import { mkdir, writeFile } from 'node:fs/promises';
import { cpus, totalmem } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { Sandbox } from '../sandbox/index.js';
import { build, ROOT } from '../scripts/bundles.js';
import { chart } from './chart.js';
import { manyClusters } from './clusters.js';
import { RACES, race } from './drains.js';
import { fiftySpotWarnings } from './fleet.js';
import { drainGrowth, sweepGrowth } from './growth.js';
import { blockedDrain, startUp } from './idle.js';
import { largeCheck, largeSweeps, manySpotWarnings } from './large.js';
import type { Row } from './measure.js';
import { profiles } from './profile.js';
import { replacedPool } from './replace.js';
import { rebootedPool } from './roll.js';
import { loneReplicas } from './surge.js';
import { sweeps } from './sweeps.js';
import { generatedAgainstReal } from './twin.js';

type Part = (runs: number) => Promise<Row | Row[]>;

/** Each part has a sandbox of its own, so that none pays for what another has left in the controllers' queues. */
const inSandbox =
  (part: (sandbox: Sandbox, runs: number) => Promise<Row | Row[]>): Part =>
  async (runs) => {
    const sandbox = await Sandbox.start({ lean: true });
    return part(sandbox, runs).finally(() => sandbox.stop());
  };

const PARTS: Record<string, Part> = {
  start: inSandbox(startUp),
  full: inSandbox((sandbox, runs) => race(sandbox, RACES.full, runs)),
  budget: inSandbox((sandbox, runs) => race(sandbox, RACES.budget, runs)),
  small: inSandbox((sandbox, runs) => race(sandbox, RACES.small, runs)),
  profile: inSandbox(profiles),
  surge: inSandbox(loneReplicas),
  roll: inSandbox(rebootedPool),
  replace: inSandbox(replacedPool),
  fleet: inSandbox(fiftySpotWarnings),
  clusters: inSandbox(manyClusters),
  blocked: inSandbox(blockedDrain),
  'drain-growth': inSandbox(drainGrowth),
  'sweep-growth': inSandbox(sweepGrowth),
  sweep: inSandbox(sweeps),
  twin: generatedAgainstReal,
  'large-sweep': largeSweeps,
  'large-spot': manySpotWarnings,
  'large-check': largeCheck,
};

/** These take ten minutes each and little of the processor, so they run side by side. */
const MOSTLY_WAITING = ['roll', 'replace', 'blocked'];

const options = {
  runs: { type: 'string', default: '1' },
  out: { type: 'string', default: join(ROOT, 'bench/results') },
} as const;
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const runs = Number(values.runs);
if (!Number.isInteger(runs) || runs < 1 || positionals.some((name) => !Object.hasOwn(PARTS, name))) {
  console.error(`Usage: npm run bench -- [--runs N] [--out FOLDER] [${Object.keys(PARTS).join(' ')}]`);
  process.exit(2);
}

await build(['cli', 'functions']);
const rows: Row[] = [];
async function runPart([, part]: [string, Part]): Promise<void> {
  for (const row of [await part(runs)].flat()) {
    console.log(`${row.isMet ? 'met   ' : 'MISSED'} ${row.work} (${row.target})\n       ${row.summary}`);
    rows.push(row);
  }
}
const chosen = Object.entries(PARTS).filter(([name]) => positionals.length === 0 || positionals.includes(name));
for (const entry of chosen.filter(([name]) => !MOSTLY_WAITING.includes(name))) await runPart(entry);
await Promise.all(chosen.filter(([name]) => MOSTLY_WAITING.includes(name)).map(runPart));

const hardware = `${cpus().length} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GB, Node ${process.versions.node}`;
await mkdir(values.out, { recursive: true });
await writeFile(join(values.out, 'performance.json'), `${JSON.stringify({ hardware, runs, rows }, null, 2)}\n`);
await writeFile(join(values.out, 'performance.svg'), chart(rows));
console.log(`${hardware}\nWrote performance.json and performance.svg to ${values.out}`);
process.exitCode = rows.every(({ isMet }) => isMet) ? 0 : 1;
