import { setMaxListeners } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { AwsEvent, AwsStandIn, Call } from '../aws/index.js';
import { rateLimits } from '../aws/rate-limits.js';
import { busName } from '../aws/services/event-bridge.js';
import { postAsEventBridge } from './api-destination.js';
import { FunctionHost } from './function-host.js';
import { isAllowed, type Statement } from './iam.js';
import { matches } from './pattern.js';
import { execute, valueAt } from './states.js';
import { resourcesOf, type Template } from './template.js';

const THROTTLED = 'Lambda.TooManyRequestsException';

interface FunctionProperties {
  FunctionName: string;
  Role: string;
  Timeout: number;
  Code: { S3Key: string };
  Environment: { Variables: Record<string, string> };
}

interface Rule {
  EventBusName?: string;
  EventPattern?: object;
  ScheduleExpression?: string;
  Targets: { Arn: string; Input?: string; InputPath?: string }[];
}

export interface StackOptions {
  readonly template: Template;
  /** The cloud assembly, which holds the bundles. */
  readonly assembly: string;
  readonly node: string;
  readonly timeScale: number;
  /** Added to the functions' environment. */
  readonly env?: Record<string, string>;
}

/** Runs a synthesized stack: its bundles, as its rules and state machine drive them, within its IAM policies. */
export class DeployedStack {
  readonly functions = new Map<string, FunctionHost>();
  /** Calls that the caller's policy does not allow. They were denied. */
  readonly denied: Call[] = [];
  readonly deadLetters: { event: unknown; error: string }[] = [];
  /** What the topic got. */
  readonly messages: unknown[] = [];
  /** What the log group of outcomes got. */
  readonly logged: unknown[] = [];
  /** How many invocations found no function free. */
  throttles = 0;
  private running = 0;
  private readonly rules: Rule[];
  /** The URLs, by the id of their API destination. */
  private readonly destinations = new Map<string, string>();
  private readonly pending = new Set<Promise<unknown>>();
  private readonly stopping = new AbortController();

  /** Lasts until `aws` is reset. */
  constructor(
    private readonly aws: AwsStandIn,
    { template, assembly, node, timeScale, env: added }: StackOptions,
  ) {
    setMaxListeners(0, this.stopping.signal);
    const policies = resourcesOf<{ Roles: string[]; PolicyDocument: { Statement: Statement[] } }>(
      template,
      'AWS::IAM::Policy',
    );
    const statements = new Map<string, Statement[]>();
    for (const { properties } of resourcesOf<FunctionProperties>(template, 'AWS::Lambda::Function')) {
      const { FunctionName: name, Role, Timeout, Code, Environment } = properties;
      const own = policies.filter((policy) => policy.properties.Roles.includes(Role));
      statements.set(
        name,
        own.flatMap((policy) => policy.properties.PolicyDocument.Statement),
      );
      const bundle = join(assembly, `asset.${Code.S3Key.replace('.zip', '')}`, 'index.mjs');
      const env = { ...aws.env, ...added, ...Environment.Variables, AWS_ACCESS_KEY_ID: name };
      const host = new FunctionHost({ name, bundle, env, node, timeoutSeconds: Timeout });
      this.functions.set(name, host);
      aws.addFunction(name, (payload) => host.invoke(payload));
    }
    aws.intercept((call) => {
      const own = statements.get(call.accessKeyId);
      if (!own || isAllowed(own, call, aws)) return undefined;
      this.denied.push(call);
      return 'deny';
    });

    aws.intercept(rateLimits());
    const surroundings = {
      timeScale,
      signal: this.stopping.signal,
      invoke: (to: string, input: unknown) => this.invoke(to, input),
    };
    for (const { properties } of resourcesOf<{ StateMachineName: string; DefinitionString: string }>(
      template,
      'AWS::StepFunctions::StateMachine',
    )) {
      const definition = JSON.parse(properties.DefinitionString);
      aws.addStateMachine(properties.StateMachineName, (execution) =>
        this.track(execute(definition, execution, surroundings)),
      );
    }
    // CloudFormation reads a secret that the template refers to when it makes the resource, and never again.
    for (const { id, properties } of resourcesOf<{ InvocationEndpoint: string }>(
      template,
      'AWS::Events::ApiDestination',
    )) {
      const [, name = ''] = /^\{\{resolve:secretsmanager:([^:]+)/.exec(properties.InvocationEndpoint) ?? [];
      const url = aws.secrets.get(name);
      if (!url) throw new Error(`Secrets Manager cannot find the secret of ${properties.InvocationEndpoint}`);
      this.destinations.set(id, url);
    }
    this.rules = resourcesOf<Rule>(template, 'AWS::Events::Rule').map(({ properties }) => properties);
    aws.onPutEvent((event, bus) => this.send(event, bus));
  }

  /** Puts an event on a bus, and gives the number of rules that took it. */
  send(event: AwsEvent, bus = 'default'): number {
    const taking = this.rules.filter(
      (rule) => rule.EventPattern && busName(rule.EventBusName) === bus && matches(rule.EventPattern, event),
    );
    for (const rule of taking) void this.fire(rule, event);
    return taking.length;
  }

  /** Fires the rules with this schedule, and resolves when their targets have answered. */
  async tick(schedule = 'rate(1 minute)'): Promise<void> {
    const due = this.rules.filter(({ ScheduleExpression }) => ScheduleExpression === schedule);
    if (due.length === 0) throw new Error(`No rule has the schedule ${schedule}`);
    await Promise.all(
      due.map((rule) => this.fire(rule, { source: 'aws.events', 'detail-type': 'Scheduled Event', detail: {} })),
    );
  }

  /** Resolves when no invocation or execution is under way. */
  async settle(): Promise<void> {
    while (this.pending.size > 0) await Promise.all(this.pending);
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    await Promise.all([...this.functions.values()].map((host) => host.stop()));
    await this.settle();
  }

  private fire({ Targets }: Rule, event: object): Promise<unknown> {
    const deliveries = Targets.map(async ({ Arn, Input, InputPath }) => {
      const payload = Input ? JSON.parse(Input) : InputPath ? valueAt(event, InputPath) : event;
      if (Arn.includes(':sns:')) return this.messages.push(payload);
      if (Arn.includes(':log-group:')) return this.logged.push(payload);
      const url = this.destinations.get(Arn);
      const delivery = url ? postAsEventBridge(url, payload, this.stopping.signal) : this.invokeLater(Arn, payload);
      return delivery.catch((error: unknown) => this.deadLetters.push({ event, error: String(error) }));
    });
    return this.track(Promise.all(deliveries));
  }

  /** Lambda keeps an event that finds no function free, and tries it again after ever longer pauses. */
  private async invokeLater(functionArn: string, payload: unknown): Promise<unknown> {
    for (let pause = 1000; ; pause = Math.min(300_000, pause * 2)) {
      try {
        return await this.invoke(functionArn, payload);
      } catch (error) {
        if ((error as Error).name !== THROTTLED) throw error;
        await sleep(pause * (0.5 + Math.random() / 2), undefined, { signal: this.stopping.signal });
      }
    }
  }

  private async invoke(functionArn: string, payload: unknown): Promise<unknown> {
    const host = this.functions.get(functionArn.replace(/^.*:function:/, ''));
    if (!host || this.stopping.signal.aborted) throw new Error(`There is no function ${functionArn}`);
    if (this.running >= this.aws.state.concurrency) {
      this.throttles++;
      throw Object.assign(new Error('Rate Exceeded.'), { name: THROTTLED });
    }
    this.running++;
    return host.invoke(payload).finally(() => this.running--);
  }

  private track(work: Promise<unknown>): Promise<unknown> {
    this.pending.add(work);
    return work.finally(() => this.pending.delete(work));
  }
}
