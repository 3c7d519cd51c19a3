import assert from 'node:assert/strict';
import { freePort } from '../../sandbox/control-plane/ports.js';
import { postAsEventBridge } from '../../sandbox/deployment/api-destination.js';
import { unpackDebian } from '../../sandbox/programs/debian.js';
import { waitFor } from '../../sandbox/wait.js';
import { outcomeEvent } from '../../shared/events/outcome.js';
import { plainResult } from '../../shared/model/result.js';

/** Debian's Alertmanager takes the alerts, keeps one for each piece of work, and resolves it. */
export async function alertsResolve(workspace) {
  const [root, port] = await Promise.all([unpackDebian('alertmanager', ['prometheus-alertmanager']), freePort()]);
  const config = workspace.write('alertmanager.yaml', { route: { receiver: 'none' }, receivers: [{ name: 'none' }] });
  const flags = [
    `--config.file=${config}`,
    `--storage.path=${workspace.path('alerts')}`,
    `--web.listen-address=127.0.0.1:${port}`,
  ];
  // Debian's build reads its templates from /usr/share, so it gets a view of its own with the unpacked ones there.
  const script = 'mount --bind "$0/usr/share" /usr/share && exec "$0/usr/bin/prometheus-alertmanager" "$@"';
  const inOwnView = ['--map-root-user', '--mount', '/bin/sh', '-c', script, root];
  workspace.run('unshare', [...inOwnView, ...flags, '--cluster.listen-address='], { PATH: process.env.PATH });
  const url = `http://127.0.0.1:${port}/api/v2/alerts`;
  await waitFor(() => fetch(url).catch(() => workspace.assertRunning()));

  async function firingAfter(stage, result, { isOver, subject }) {
    // The functions' clock may be ahead of Alertmanager's.
    const { detail } = outcomeEvent(stage, result, { cluster: 'prod', now: Date.now() + 20_000, isOver, subject });
    await postAsEventBridge(url, detail.alerts, new AbortController().signal);
    return (await (await fetch(url)).json()).map(({ labels }) => `${labels.alertname} ${labels.subject}`).sort();
  }
  const about = (target, outcome) => ({ ...plainResult(target, outcome, '"{{ .x }}"\n\u001b[31m'), cause: 'hook' });
  const steps = [
    ['blocked', about('a', 'blocked'), { isOver: false, subject: 'i-a' }, ['DrainwardBlocked i-a']],
    ['failed', about('a', 'failed'), { isOver: false, subject: 'i-a' }, ['DrainwardBlocked i-a']],
    [
      'blocked',
      about('b', 'blocked'),
      { isOver: false, subject: 'i-b' },
      ['DrainwardBlocked i-a', 'DrainwardBlocked i-b'],
    ],
    ['completed', about('renamed', 'released'), { isOver: true, subject: 'i-a' }, ['DrainwardBlocked i-b']],
    ['completed', about('c', 'drained'), { isOver: true, subject: 'i-c' }, ['DrainwardBlocked i-b']],
    ['failed', about('b', 'failed'), { isOver: true, subject: 'i-b' }, ['DrainwardTrouble i-b']],
  ];
  for (const [stage, result, occasion, firing] of steps)
    assert.deepEqual(await firingAfter(stage, result, occasion), firing);
}
