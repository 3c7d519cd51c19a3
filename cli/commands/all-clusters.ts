import pLimit from 'p-limit';
import { type ClusterEntry, labelOf } from '../../shared/config/clusters.js';
import { loadClusters, settingsOf } from '../../shared/config/load.js';
import { parseSelector } from '../../shared/config/selector.js';
import { BadInput } from '../../shared/errors.js';
import { type ClusterReport, EXIT, errorReport, type Report } from '../../shared/model/report.js';
import { CLUSTER_STATES, verdictOn } from '../../shared/text/fleet.js';
import { commandLine, reachOf } from '../command-lines.js';
import type { Display } from '../output/display.js';
import type { Call } from '../program.js';
import { durationOption, type Session, sessionFor } from '../session.js';
import { payloadOf } from './local.js';

const MOST_AT_ONCE = 8;
/** It counts from each cluster's own start. A trial run of `doctor` can take a minute. */
const DEFAULT_TIMEOUT = '2m';

/** Asks every cluster of the configuration. Whatever goes wrong with one is only its own row. */
export async function askAllClusters(
  { command, args, options: { allClusters: _, ...options } }: Call,
  display: Display,
  execute: (session: Session) => Promise<Report>,
): Promise<Report> {
  const { config, remote, timeout = DEFAULT_TIMEOUT } = options;
  if (config === undefined) throw new BadInput('--all-clusters needs --config, with the file of clusters.');
  const stray = (['cluster', 'context'] as const).find((flag) => options[flag] !== undefined);
  if (stray) throw new BadInput(`--all-clusters asks every cluster, so it does not take --${stray}.`);
  durationOption('--timeout', timeout);
  payloadOf({ command, args, options });
  if (options.selector !== undefined) parseSelector(options.selector);
  const all = await loadClusters(config);

  async function ask(entry: ClusterEntry): Promise<ClusterReport> {
    const { clusterName, account, region, context } = entry;
    const cluster = labelOf(entry, all);
    const call = { command, args, options: { ...options, cluster, timeout } };
    const answer = async (): Promise<Report> => {
      // The current context would answer in every such cluster's name.
      if (!remote && context === undefined)
        throw new BadInput('Its entry has no context. Give it one, or use --remote.');
      return execute(sessionFor(call, display, settingsOf(entry)));
    };
    const report = await answer().catch(errorReport);
    const next = commandLine([command, ...args, ...reachOf(call.options).drainward]);
    return { cluster, clusterName, account, region, context, ...verdictOn(report), next, ...report };
  }

  const rank = ({ state }: ClusterReport): number => CLUSTER_STATES.indexOf(state);
  const clusters = (await pLimit(MOST_AT_ONCE).map(all, ask)).sort((a, b) => rank(a) - rank(b));
  const codes = clusters.map(({ error, exitCode }) => (error ? EXIT.failed : exitCode));
  const exitCode = [EXIT.failed, EXIT.refused, EXIT.blocked].find((code) => codes.includes(code)) ?? EXIT.done;
  return { version: 1, exitCode, clusters };
}
