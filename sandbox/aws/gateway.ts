import type { IncomingMessage, ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import type { Fleet } from './fleet.js';
import { AwsError, type Instance } from './model.js';
import type { HttpReply, Input } from './protocols.js';
import { list, type Service } from './services/service.js';

/**
 * `lose-reply` lets the call take effect and then drops the connection.
 * `partial` makes PutEvents reject every other entry, from the first, with HTTP 200.
 */
export type AwsFault = 'throttle' | 'error' | 'deny' | 'hang' | 'lose-reply' | 'partial';

export interface Call {
  /** Epoch milliseconds, at arrival. */
  time: number;
  /** The IAM prefix: `ec2`, `autoscaling`, `events`, `states`, `lambda` or `secretsmanager`. */
  service: string;
  action: string;
  /** As sent. EC2's lists have singular names: `InstanceId`, `Filter`. */
  input: Input;
  /** `ok` if it took effect, `pending` while unanswered, or else the error's code. */
  outcome: string;
  fault?: AwsFault;
  accessKeyId: string;
  /** Above 1 when the SDK has repeated the call by itself. */
  attempt: number;
  /** The instances that the call names by id or by lifecycle token, as they were when it arrived. */
  targets: Instance[];
}

/** Runs before a call takes effect, and holds it for as long as its promise is pending. */
export type Interceptor = (call: Call) => AwsFault | undefined | Promise<AwsFault | undefined>;

/** Routes a signed request to its service, with a log of calls and a place to inject faults. */
export class Gateway {
  readonly calls: Call[] = [];
  readonly interceptors = new Set<Interceptor>();

  constructor(
    private readonly services: Map<string, Service>,
    private readonly fleet: Fleet,
  ) {}

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [, accessKeyId = '', name = ''] =
      /Credential=([^/]+)\/\d+\/[^/]+\/([^/]+)\//.exec(request.headers.authorization ?? '') ?? [];
    const service = this.services.get(name);
    if (!service)
      throw new Error(`The AWS stand-in takes signed requests for: ${[...this.services.keys()].join(', ')}`);
    const body = await text(request);
    const { action, input } = service.protocol.read({ path: request.url ?? '/', headers: request.headers, body });
    const targets = this.targets(input);
    const attempt = Number(/attempt=(\d+)/.exec(String(request.headers['amz-sdk-request']))?.[1] ?? 1);
    const call: Call = {
      time: Date.now(),
      attempt,
      service: name,
      action,
      input,
      outcome: 'pending',
      accessKeyId,
      targets,
    };
    this.calls.push(call);

    for (const intercept of [...this.interceptors]) call.fault ??= await intercept(call);
    if (call.fault === 'hang') return;
    const reply = await answer(service, call);
    if (call.fault === 'lose-reply') response.destroy();
    else response.writeHead(reply.status, reply.headers).end(reply.body);
  }

  private targets({ InstanceId, InstanceIds, LifecycleActionToken }: Input): Instance[] {
    const { instances } = this.fleet;
    const named = [InstanceId, ...list(InstanceId), ...list(InstanceIds)].flatMap((id) =>
      typeof id === 'string' ? (instances.get(id) ?? []) : [],
    );
    const byToken = (LifecycleActionToken ? [...instances.values()] : []).filter(({ openActions }) =>
      openActions.some(({ token }) => token === LifecycleActionToken),
    );
    return [...new Set([...named, ...byToken])].map((instance) => structuredClone(instance));
  }
}

async function answer(service: Service, call: Call): Promise<HttpReply> {
  try {
    const output = await perform(service, call);
    call.outcome = 'ok';
    return service.protocol.result(call.action, output);
  } catch (error) {
    if (!(error instanceof AwsError)) throw error;
    call.outcome = error.code;
    return service.protocol.error(error);
  }
}

function perform({ protocol, actions }: Service, call: Call): Input | Promise<Input> {
  if (call.fault === 'throttle') throw new AwsError(protocol.throttled[0], 'Rate exceeded', protocol.throttled[1]);
  if (call.fault === 'error') throw new AwsError('InternalFailure', 'An internal error has occurred', 500);
  if (call.fault === 'deny') {
    const message = `User: ${call.accessKeyId} is not authorized to perform: ${call.service}:${call.action}`;
    throw new AwsError(protocol.denied[0], message, protocol.denied[1]);
  }
  const run = actions[call.action];
  if (!run) throw new AwsError('InvalidAction', `The AWS stand-in does not implement ${call.service}:${call.action}`);
  return run(call.input, { partial: call.fault === 'partial' });
}
