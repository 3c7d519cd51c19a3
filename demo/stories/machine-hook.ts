import type { DeletionOutcome } from '../../sandbox/incidents/machine-deletion.js';
import { stageMachineDeletion, watchMachineDeletion } from '../../sandbox/incidents/machine-deletion.js';
import type { Sandbox } from '../../sandbox/index.js';
import { drainward, heading, verify } from '../stage.js';

function tell({ keptOrder, attachedAtTermination }: DeletionOutcome, isSafe: boolean): void {
  const when = keptOrder ? 'after the database had stopped' : 'while the database was still running';
  verify(keptOrder === isSafe, `the mount helper and the DNS pod were told to stop ${when}`);
  verify(
    (attachedAtTermination === 0) === isSafe,
    `volumes attached when the instance was terminated: ${attachedAtTermination}`,
  );
}

export async function machineHook(sandbox: Sandbox): Promise<void> {
  heading('Without the hook: a Machine with a database on it is deleted');
  const before = await stageMachineDeletion(sandbox);
  await sandbox.openshift.deleteMachine(before.machine);
  tell(await watchMachineDeletion(sandbox, before), false);

  await sandbox.reset();
  heading('With machineHook: a sweep puts the hook on the Machine');
  const after = await stageMachineDeletion(sandbox);
  await drainward(sandbox, ['sweep'], { machineHook: true });
  heading('The Machine is deleted, and its controller waits for the next sweep');
  await sandbox.openshift.deleteMachine(after.machine);
  await drainward(sandbox, ['sweep'], { machineHook: true });
  tell(await watchMachineDeletion(sandbox, after), true);
}
