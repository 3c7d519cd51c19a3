import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, it } from 'vitest';
import { findShells } from '../../sandbox/programs/index.js';
import { pathWithPrograms } from '../support/cli.js';
import { useSandbox } from '../support/sandbox.js';
import { LACKS_CONDA } from '../support/synth.js';

const world = await useSandbox({ byHand: true });
const { sandbox } = world;
const PATH = pathWithPrograms(sandbox.plane.workspace.path('bin'));

/** Each loads the script in a real shell, and prints what it offers for LINE. */
const ASKING = {
  bash: `source <(drainward completion bash); COMP_LINE=$LINE COMP_POINT=\${#LINE} _drainward; echo "\${COMPREPLY[@]}"`,
  fish: 'drainward completion fish | source; complete --do-complete "$LINE"',
  // zsh completes only at a terminal, so the two functions that would show the choices print them instead.
  zsh: `compdef() { }; compadd() { shift; print -- $@ }; source <(drainward completion zsh)
    words=(\${(z)LINE}); [[ $LINE == *' ' ]] && words+=(''); CURRENT=$#words; _drainward`,
};

describe.each(Object.keys(ASKING))('%s', (shell) => {
  it.skipIf(shell !== 'bash' && LACKS_CONDA)('completes commands, their flags and node names', async () => {
    await Promise.all(
      ['ip-10-0-1-1.ec2.internal', 'ip-10-0-2-2.ec2.internal'].map((name) => world.nodes.add({ name })),
    );
    const program = shell === 'bash' ? shell : join(await findShells(), shell);
    const offers = async (LINE, more = {}) => {
      const env = { ...sandbox.env(world.person), PATH, LINE, ...more };
      const { stdout } = await promisify(execFile)(program, ['-c', ASKING[shell]], { env });
      return stdout.split(/\s+/).filter(Boolean).sort();
    };
    const elsewhere = { KUBECONFIG: '/nonexistent' };

    expect(await offers('drainward r')).toEqual(['resume', 'roll']);
    expect(await offers('drainward --context sandbox roll --wait')).toEqual(['--wait-for-jobs', '--wait-for-reboot']);
    expect(await offers('drainward drain ')).toEqual(['ip-10-0-1-1.ec2.internal', 'ip-10-0-2-2.ec2.internal']);
    expect(await offers('drainward drain --timeout ')).toEqual([]);
    expect(await offers('drainward completion f')).toEqual(['fish']);
    expect(await offers('drainward drain ', elsewhere)).toEqual([]);
    const line = `drainward undo --kubeconfig=${sandbox.plane.kubeconfig(world.person)} ip-10-0-2`;
    expect(await offers(line, elsewhere)).toEqual(['ip-10-0-2-2.ec2.internal']);
  });
});

it('names the shells that it knows', async () => {
  const run = await world.cli(['completion', 'tcsh']);
  expect([run.status, run.stderr]).toEqual([2, 'drainward: The shell must be bash or zsh or fish (it is "tcsh").\n']);
});
