import { join } from 'node:path';
import { CLUSTER } from '../builders/nodes.js';
import type { Sandbox } from '../index.js';
import { FunctionHost, type FunctionSpec } from './function-host.js';
import { type Definition, execute } from './states.js';

const LOOP: Definition = {
  StartAt: 'Step',
  States: {
    Step: { Type: 'Task', Resource: 'step', Next: 'IsDone' },
    IsDone: { Type: 'Choice', Choices: [{ Variable: '$.done', BooleanEquals: true, Next: 'Done' }], Default: 'Wait' },
    Wait: { Type: 'Wait', SecondsPath: '$.waitSeconds', Next: 'Step' },
    Done: { Type: 'Succeed' },
  },
};

export interface HandlerOptions extends Pick<FunctionSpec, 'node' | 'memoryMb'> {
  /** Where to reach the cluster, if not at the API server itself. */
  readonly server?: string;
  /** With `false`, executions are started and then never take a step. */
  readonly runsSteps?: boolean;
  /** Added to the functions' environment. */
  readonly env?: Record<string, string>;
}

/**
 * Runs the built handlers in a loop like the state machine's. It is for the demo and the benchmark, which cannot wait
 * for a CDK synth.
 */
export class Handlers {
  readonly intake: FunctionHost;
  readonly step: FunctionHost;
  readonly sweep: FunctionHost;
  private readonly executions: Promise<void>[] = [];
  private readonly stopping = new AbortController();

  /** Lasts until the sandbox is reset. */
  constructor({ aws, plane }: Pick<Sandbox, 'aws' | 'plane'>, dist: string, options: HandlerOptions = {}) {
    const { server = plane.server, runsSteps = true, env: added, ...spec } = options;
    aws.secrets.set(`drainward/${CLUSTER}`, JSON.stringify({ server, ca: plane.ca, token: plane.tokens.drainward }));
    const surroundings = {
      timeScale: 1,
      signal: this.stopping.signal,
      invoke: (_: string, input: unknown) => this.step.invoke(input),
    };
    const env = {
      ...aws.env,
      ...added,
      DRAINWARD_CONFIG: JSON.stringify({ clusterName: CLUSTER }),
      DRAINWARD_ACCESS: '{}',
      DRAINWARD_BUS: 'default',
      DRAINWARD_STATE_MACHINE: aws.addStateMachine('remediation', (execution) => {
        if (runsSteps) this.executions.push(execute(LOOP, execution, surroundings));
      }),
    };
    const host = (name: string, timeoutSeconds: number): FunctionHost =>
      new FunctionHost({ name, bundle: join(dist, 'functions', name, 'index.mjs'), env, timeoutSeconds, ...spec });
    this.intake = host('intake', 60);
    this.step = host('step', 240);
    this.sweep = host('sweep', 55);
  }

  /** Resolves when the executions that have been started have ended. */
  async settle(): Promise<void> {
    await Promise.all(this.executions);
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    await Promise.all([this.intake, this.step, this.sweep].map((host) => host.stop()));
  }
}
