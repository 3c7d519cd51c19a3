import { waveLastsUntil } from '../decide/wave.js';
import { messageOf } from '../errors.js';
import { type Job, subjectOf } from '../model/job.js';
import { sleep } from '../wait.js';
import { Intake, isJob } from './intake.js';
import type { Observer } from './observer.js';
import { type Ports, say } from './ports.js';
import { Runner } from './runner.js';

/**
 * Sees to it that the other nodes that are certain to leave are cordoned before this one is drained. It only spares
 * pods a second move, so a failure here holds up no drain.
 */
export async function gather(ports: Ports, observer: Observer, job: Job, until: number): Promise<void> {
  if (job.cause !== 'spot' && job.cause !== 'hook') return;
  try {
    await observer.load({ withMachines: false });
    await awaitWave(ports, observer, job, until);
    const group = job.hook?.group;
    if (group && observer.find(job).node?.record?.cordon) await cordonSiblings(ports, observer, group);
  } catch (error) {
    say(ports, {
      kind: 'warning',
      subject: subjectOf(job),
      text: `did not look for other nodes that are leaving: ${messageOf(error)}`,
    });
  }
}

async function awaitWave({ kube }: Ports, observer: Observer, job: Job, until: number): Promise<void> {
  for (;;) {
    const { node } = observer.find(job);
    const waveEnd = node && waveLastsUntil(node, observer.nodes.items, kube.now());
    if (!waveEnd || Date.now() >= until) return;
    await sleep(waveEnd - kube.now(), kube.signal);
    await observer.nodes.refresh();
  }
}

/** Their hooks have fired, but their events are still on the way. Those events, or a sweep, drain them. */
async function cordonSiblings(ports: Ports, observer: Observer, group: string): Promise<void> {
  const [found] = await (await ports.aws.autoScaling()).groups([group], ports.signal);
  const siblings =
    found?.leaving.filter((instanceId) => observer.find({ instanceId }).node?.isCordoned === false) ?? [];
  const intake = new Intake(ports, observer);
  const cordon = async (instanceId: string): Promise<void> => {
    const job = await intake.admit({
      kind: 'hook',
      instanceId,
      at: ports.kube.now(),
      group,
      hookName: ports.config.hookName,
    });
    if (!isJob(job)) return;
    const runner = new Runner(ports, observer, job);
    await runner.begin().finally(() => runner.settle());
  };
  await Promise.all(siblings.map(cordon));
}
