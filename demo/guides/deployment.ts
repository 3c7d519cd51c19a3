import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CLUSTER } from '../../sandbox/builders/nodes.js';
import { DeployedStack } from '../../sandbox/deployment/stack.js';
import { waitFor } from '../../sandbox/wait.js';
import { deployedName } from '../../shared/deployed-names.js';
import { shellWord } from '../../shared/printable.js';
import type { Cue } from './scene.js';
import type { Terminal } from './terminal.js';

export const TOPIC = 'arn:aws:sns:us-east-1:123456789012:on-call';

/** Stands in for `cdk deploy`: it synthesizes the reader's `clusters.yaml`, and runs the template in the sandbox. */
export class Deployment {
  private stack: DeployedStack | undefined;

  constructor(private readonly terminal: Terminal) {
    terminal.sandbox.aws.state.topics.set(TOPIC, {});
  }

  readonly cue: Cue = {
    does: 'stands in for npx cdk deploy, and runs the first sweep',
    run: async () => {
      const { sandbox, folder, dist } = this.terminal;
      const assembly = join(folder, 'cdk.out');
      await this.stop();
      // The CDK's own validation would take most of the time, and the construct's tests run it.
      const env = { CDK_OUTDIR: assembly, CDK_VALIDATION: 'false' };
      await this.terminal.mustRun(`node ${shellWord(join(dist, 'cdk/app.mjs'))}`, env);
      const file = join(assembly, `${deployedName(CLUSTER, 'stack')}.template.json`);
      const template = JSON.parse(readFileSync(file, 'utf8'));
      this.stack = new DeployedStack(sandbox.aws, { template, assembly, node: process.execPath, timeScale: 0.2 });
      await this.stack.tick();
      return undefined;
    },
  };

  get running(): DeployedStack {
    if (!this.stack) throw new Error('Nothing is deployed yet. Give the cue deploy first.');
    return this.stack;
  }

  /** Does `act`, and gives the next message that the topic gets. */
  async messageAfter(act: (stack: DeployedStack) => unknown): Promise<string> {
    const { messages } = this.running;
    const next = messages.length;
    await act(this.running);
    return String(await waitFor(() => messages[next], { what: 'a message on the topic', timeoutMs: 60_000 }));
  }

  async stop(): Promise<void> {
    await this.stack?.stop();
  }
}
