import { taskPolicyOf } from '../decide/index.js';
import { messageOf } from '../errors.js';
import { isTask } from '../intake/admission.js';
import { Intake } from '../intake/intake.js';
import { subjectOf, type Task } from '../model/task.js';
import { locateNodes } from '../observe/locate.js';
import type { Observer } from '../observe/observer.js';
import { type Ports, say } from '../observe/ports.js';
import { isDeadlineNear } from '../reconcile/pure/instance-checks.js';
import { Runner } from '../reconcile/runner.js';
import { sleep } from '../wait.js';
import { waveLastsUntil } from './pure/wave.js';

/**
 * Makes sure that the other nodes that are certain to leave are cordoned before this one is drained. That only saves
 * pods from being moved twice, so a failure here does not stop the drain.
 */
export async function cordonSiblingsFirst(
  ports: Ports,
  observer: Observer,
  runner: Runner,
  until: number,
): Promise<void> {
  const { task } = runner;
  if (!taskPolicyOf(task).comesInWaves) return;
  await runner.start();
  try {
    await observer.load({ withMachines: false });
    await awaitWave(ports, observer, task, until);
    const group = task.hook?.group;
    const { node } = observer.find(task);
    if (group && node?.record?.cordon && !isDeadlineNear(observer.snapshot({ node })))
      await cordonSiblings(ports, observer, group);
  } catch (error) {
    say(ports, {
      kind: 'warning',
      subject: subjectOf(task),
      text: `did not look for other nodes that are leaving: ${messageOf(error)}`,
    });
  }
}

async function awaitWave({ kube }: Ports, observer: Observer, task: Task, until: number): Promise<void> {
  for (;;) {
    const { node } = observer.find(task);
    const waveEnd = node && waveLastsUntil(node, observer.nodes.items, kube.now());
    if (!waveEnd || Date.now() >= until) return;
    await sleep(waveEnd - kube.now(), kube.signal);
    await observer.nodes.refresh();
  }
}

/**
 * Cordons the group's other terminating nodes, whose events have not arrived yet. Those events, or a sweep, will drain
 * them.
 */
async function cordonSiblings(ports: Ports, observer: Observer, group: string): Promise<void> {
  const leaving = await (await ports.aws.autoScaling()).leaving(group, ports.signal);
  await locateNodes(ports, observer, leaving);
  const siblings = leaving.filter((instanceId) => observer.find({ instanceId }).node?.isCordoned === false);
  const intake = new Intake(ports, observer);
  const cordon = async (instanceId: string): Promise<void> => {
    const task = await intake.admit({
      kind: 'hook',
      instanceId,
      at: ports.kube.now(),
      group,
      hookName: ports.config.hookName,
    });
    if (!isTask(task)) return;
    const runner = new Runner(ports, observer, task);
    await runner.begin().finally(() => runner.settle());
  };
  await Promise.all(siblings.map(cordon));
}
