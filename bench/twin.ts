import { differingLists } from './generated/compare.js';
import { GeneratedCluster } from './generated/index.js';
import { type Row, type Usage, usageOf } from './measure.js';

const NODES = 500;

/** Holds the generated API server against the real one, with the same objects in both. */
export async function generatedAgainstReal(): Promise<Row> {
  const cluster = await GeneratedCluster.start({ nodes: NODES, isGuarded: true });
  try {
    await cluster.copyToRealServer();
    const { compared, differing } = await differingLists(cluster);
    const checkAt = (server: string): Promise<Usage> =>
      usageOf(cluster.plane, ['check', '--json'], cluster.env(server), 3);
    const [generated, real] = [await checkAt(cluster.server.url), await checkAt(cluster.plane.server)];
    const timeless = ({ output }: Usage): string => output.replaceAll(/"since": ".*"/g, '');
    const isSame = timeless(generated) === timeless(real);
    const said = ({ seconds, cpuSeconds, megabytes }: Usage): string =>
      `${seconds.toFixed(1)} s, ${cpuSeconds.toFixed(1)} s of CPU and ${megabytes.toFixed(0)} MB`;
    return {
      work: `the generated API server against the real one, at ${NODES} nodes`,
      target: 'the same pages, and the same output from check',
      isMet: differing.length === 0 && isSame && cluster.server.faults.length === 0,
      summary:
        `${compared - differing.length} of ${compared} lists agree${differing.map((path) => `, not ${path}`).join('')}; ` +
        `check says ${isSame ? 'the same' : 'something else'}, in ${said(generated)} against ${said(real)} on the real one`,
      figures: { compared, differing: differing.length, seconds: generated.seconds, realSeconds: real.seconds },
    };
  } finally {
    await cluster.stop();
  }
}
