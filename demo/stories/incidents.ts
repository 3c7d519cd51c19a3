import { setTimeout as sleep } from 'node:timers/promises';
import { playScaleDown, type ScaleDownOutcome, stageScaleDown } from '../../sandbox/incidents/autoscaler.js';
import { playSriovPolicy, stageSingleNode } from '../../sandbox/incidents/single-node.js';
import { stageStuckMachine } from '../../sandbox/incidents/stuck-machine.js';
import type { Sandbox } from '../../sandbox/index.js';
import type { Rollout } from '../../sandbox/openshift/operators.js';
import { waitFor } from '../../sandbox/wait.js';
import { drainward, heading, verify } from '../stage.js';

const listed = (names: readonly string[]): string => names.join(', ') || 'none';

export async function autoscaler(sandbox: Sandbox): Promise<void> {
  const tell = ({ result, evictedDaemons, podsInError }: ScaleDownOutcome, isIncident: boolean): void => {
    verify(evictedDaemons.length > 0 === isIncident, `DaemonSet pods evicted: ${listed(evictedDaemons)}`);
    verify(podsInError.length > 0 === isIncident, `pods that ended in Error: ${listed(podsInError)}`);
    verify((result === 'ScaleDownFailed') === isIncident, `the autoscaler says: ${result}`);
  };
  heading('Before: the autoscaler removes a node that has a database and the CSI plugin');
  tell(await playScaleDown(sandbox, await stageScaleDown(sandbox)), true);

  await sandbox.reset();
  heading('After: the same, with one sweep first');
  const scene = await stageScaleDown(sandbox);
  await drainward(sandbox, ['sweep']);
  tell(await playScaleDown(sandbox, scene), false);
}

export async function stuckMachine(sandbox: Sandbox): Promise<void> {
  const { openshift, aws, view } = sandbox;
  const words = ({ desired, ready, passes }: Rollout): string =>
    `the MCO's check ${passes ? 'passes' : 'fails'}: ${desired} desired, ${ready} ready`;
  const config = { overdueAfter: '1s' };
  heading('Before: a Machine is deleted, and the runtime of its node is wedged');
  const { node, machine } = await stageStuckMachine(sandbox, { budgeted: true });
  await sleep(2000);
  verify(
    openshift.machine(machine) !== undefined,
    `its drain has been requeued ${openshift.machineController.requeues.get(machine)} times`,
  );
  const before = await openshift.mcoRollout();
  verify(!before.passes, words(before));

  heading('After, while a budget rightly holds the Machine (overdueAfter is 1s here)');
  await drainward(sandbox, ['install', '--yes'], config);
  await drainward(sandbox, ['sweep', '--timeout', '2s'], config);
  await waitFor(async () => (await openshift.mcoRollout()).passes, { what: "the MCO's check to pass" });
  const after = await openshift.mcoRollout();
  verify(after.passes && openshift.machine(machine) !== undefined, `${words(after)}, and the Machine is still there`);

  heading('After the budget has let go');
  await sandbox.api.delete('poddisruptionbudgets', 'ledger');
  await drainward(sandbox, ['finish', machine], config);
  verify(!openshift.machine(machine) && !view.nodes.get(node.name), 'the Machine and its Node are gone');
  verify(
    aws.instance(node.instanceId).state === 'terminated',
    `its instance is ${aws.instance(node.instanceId).state}`,
  );
}

export async function singleNode(sandbox: Sandbox): Promise<void> {
  heading('Before: a new SR-IOV policy is applied to a single-node cluster');
  const before = await playSriovPolicy(sandbox, await stageSingleNode(sandbox));
  verify(before.length > 0, `pods restarted: ${listed(before)}`);

  await sandbox.reset();
  heading('After: the same, with one sweep first');
  const node = await stageSingleNode(sandbox);
  await drainward(sandbox, ['sweep']);
  const after = await playSriovPolicy(sandbox, node);
  verify(after.length === 0, `pods restarted: ${listed(after)}`);
  verify((await drainward(sandbox, ['drain', node.name, '--force'])) === 4, 'a drain by hand is refused too');
}
