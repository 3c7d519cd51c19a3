import colors from 'picocolors';
import { renderTimeline } from '../../cli/output/timeline.js';
import { isDaemonSetPod } from '../../sandbox/api/objects.js';
import { Handlers } from '../../sandbox/deployment/handlers.js';
import type { Sandbox } from '../../sandbox/index.js';
import { checkSafety } from '../../sandbox/safety/index.js';
import { waitFor } from '../../sandbox/wait.js';
import type { Progress } from '../../shared/model/progress.js';
import { stageShop } from '../shop.js';
import { DIST, heading, say, verify } from '../stage.js';

export async function lifecycle(sandbox: Sandbox): Promise<void> {
  const { aws, view } = sandbox;
  const handlers = new Handlers(sandbox, DIST);
  try {
    const [node] = await Promise.all([stageShop(sandbox), handlers.intake.start(), handlers.step.start()]);
    sandbox.attacher.detachMs = 2000;
    heading(`${node.name} (${node.instanceId}) runs`);
    for (const { metadata } of view.podsOn(node.name)) say(`${metadata.namespace}/${metadata.name}`);
    const daemons = view.pods
      .all()
      .filter(isDaemonSetPod)
      .map(({ metadata }) => metadata.name);

    heading('Auto Scaling picks it for termination. The event goes to the intake and step handlers');
    const history = followLogs(handlers);
    await handlers.intake.invoke(aws.scaleIn(node.instanceId)[0]);
    await handlers.settle();
    console.log(renderTimeline(history, process.stdout.columns || 100, colors).join('\n'));

    heading("From the API server's audit log and the AWS call log");
    const audit = await sandbox.audit.read();
    const removals = audit.filter(
      ({ resource, subresource, verb }) => resource === 'pods' && (subresource === 'eviction' || verb === 'delete'),
    );
    verify(!removals.some(({ name = '' }) => daemons.includes(name)), 'no DaemonSet pod was evicted or deleted');
    const completedAt =
      aws.calls.find(({ action, outcome }) => action === 'CompleteLifecycleAction' && outcome === 'ok')?.time ?? 0;
    const gone = sandbox.history.changes('volumeattachments').find(({ type }) => type === 'DELETED');
    const letGoAt =
      audit.findLast(({ user, name }) => user === 'attacher' && name === gone?.key)?.completedAt ??
      Number.POSITIVE_INFINITY;
    verify(
      completedAt > letGoAt,
      `the hook was completed ${Math.round(completedAt - letGoAt)} ms after the VolumeAttachment had gone`,
    );
    const moved = await waitFor(() =>
      sandbox.kubelets.journal.find((it) => it.pod === 'shop/db-0' && it.node !== node.name),
    );
    verify(moved.event === 'started', `the database runs on ${moved.node}, with its volume`);
    const violations = await checkSafety(sandbox);
    verify(violations.length === 0, `safety rules broken: ${violations.map(({ what }) => what).join('; ') || 'none'}`);
  } finally {
    await handlers.stop();
  }
}

/** Prints the handlers' structured logs as they come, and keeps them for the timeline. */
function followLogs({ intake, step }: Handlers): Progress[] {
  const history: Progress[] = [];
  const start = Date.now();
  for (const host of [intake, step]) {
    host.onLog = (line) => {
      const {
        message: text,
        timestamp,
        ...fields
      } = line.startsWith('{') ? JSON.parse(line) : { message: line, timestamp: '' };
      if (!fields.kind) return;
      const at = Date.parse(timestamp);
      history.push({ ...fields, text, at });
      say(
        `${colors.dim(`${((at - start) / 1000).toFixed(1).padStart(4)}s ${host.spec.name.padEnd(6)}`)} ${text.split('. ')[0]}`,
      );
    };
  }
  return history;
}
