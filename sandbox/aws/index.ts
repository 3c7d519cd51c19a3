import { createServer } from 'node:http';
import { devNull } from 'node:os';
import type { AccountState } from './account.js';
import { freshAccount } from './account.js';
import type { Balancer } from './balancers.js';
import { type AwsEvent, lifecycleEvent } from './events.js';
import { Fleet, type Move, type NewGroup, type NewInstance, type PowerListener, type StateListener } from './fleet.js';
import { type AwsFault, type Call, Gateway, type Interceptor } from './gateway.js';
import { listenOnLoopback } from './listen.js';
import { ACCOUNT, arn, type Group, type Instance, type InstanceState, type LifecycleAction, REGION } from './model.js';
import { awsQuery } from './protocols.js';
import { autoScaling } from './services/auto-scaling.js';
import { ec2 } from './services/ec2.js';
import { eks } from './services/eks.js';
import { type Deliver, eventBridge } from './services/event-bridge.js';
import { type FunctionHandler, lambda } from './services/lambda.js';
import { loadBalancing } from './services/load-balancing.js';
import { secretsManager } from './services/secrets-manager.js';
import { sns } from './services/sns.js';
import { type Execution, type Runner, stepFunctions } from './services/step-functions.js';

export type { AwsEvent, AwsFault, Call, Execution, Group, Instance, InstanceState, NewGroup, NewInstance };

const DEFAULT_PAGE_SIZE = 1000;

/** One AWS account in one region, served on loopback to the real SDK clients. */
export interface AwsStandIn {
  endpoint: string;
  region: string;
  account: string;
  /** Points an SDK here, and keeps it from the user's own profiles and from the instance metadata service. */
  env: Record<string, string>;
  /** The same for a client made in this process: `new EC2Client(aws.clientConfig)`. */
  clientConfig: { endpoint: string; region: string; credentials: { accessKeyId: string; secretAccessKey: string } };

  /** By default: running, launched a day ago, untagged, in no group. */
  addInstance(instance?: NewInstance): Instance;
  /** The live object. Throws if there is none. */
  instance(id: string): Instance;
  instances: ReadonlyMap<string, Instance>;
  setState(id: string, state: InstanceState): void;
  /** `shutting-down` now, `terminated` a moment later. */
  terminate(id: string): void;
  /** Stops listing the instance, as EC2 does an hour after its termination. */
  forget(id: string): void;
  /** Returns a function that removes the listener. Listeners survive `reset`. */
  onStateChange(listener: StateListener): () => void;
  /** Tells when a reboot takes an instance's system down, and when that is up again. */
  onPower(listener: PowerListener): void;
  reboot(id: string): void;

  addGroup(group: NewGroup): Group;
  groups: ReadonlyMap<string, Group>;
  /** As a forced deletion does, it drops the open hooks and terminates the instances. */
  deleteGroup(name: string): void;
  /** Returns an event for each termination hook. The instance goes once all are completed or have timed out. */
  scaleIn(id: string, move?: Move): AwsEvent[];
  expiredHooks: readonly LifecycleAction[];

  /** Target groups and classic load balancers, by name. */
  balancers: Map<string, Balancer>;

  /** What PutEvents accepted. */
  putEvents: readonly AwsEvent[];
  onPutEvent(listener: Deliver): void;
  /** Puts one of AWS's own events on the default bus. */
  emit(event: AwsEvent): void;
  /** Returns the ARN. Without `run`, its executions stay RUNNING. */
  addStateMachine(name: string, run?: Runner): string;
  executions: readonly Execution[];
  addFunction(name: string, handler: FunctionHandler): void;
  /** Values by name. */
  secrets: Map<string, string>;

  state: AccountState;
  calls: readonly Call[];
  /** `action` may be `*`. An SDK client repeats a read, so it takes several `times` to fail one. */
  failNext(action: string, fault: AwsFault, times?: number): void;
  /** Returns a function that removes the interceptor. */
  intercept(interceptor: Interceptor): () => void;
  /** Lower `pageSize` to make short lists come in pages. */
  limits: { pageSize: number };

  reset(): void;
  stop(): Promise<void>;
}

export async function startAws(): Promise<AwsStandIn> {
  const fleet = new Fleet();
  const limits = { pageSize: DEFAULT_PAGE_SIZE };
  const putEvents: AwsEvent[] = [];
  const busListeners = new Set<Deliver>();
  const machines = new Map<string, Runner>();
  const executions: Execution[] = [];
  const functions = new Map<string, FunctionHandler>();
  const secrets = new Map<string, string>();
  const balancers = new Map<string, Balancer>();
  const state = freshAccount();

  function deliver(event: AwsEvent, bus: string): void {
    putEvents.push(event);
    for (const listener of busListeners) listener(event, bus);
  }

  const services = new Map([
    ['ec2', ec2(fleet, limits, state)],
    ['eks', eks(state)],
    ['sns', sns(state)],
    ['sts', { protocol: awsQuery, actions: { GetCallerIdentity: () => ({ Account: ACCOUNT }) } }],
    ['autoscaling', autoScaling(fleet, limits)],
    ['elasticloadbalancing', loadBalancing(balancers, fleet, limits)],
    ['events', eventBridge(deliver, state)],
    ['states', stepFunctions(machines, executions)],
    ['lambda', lambda(functions, state)],
    ['secretsmanager', secretsManager(secrets, state)],
  ]);
  const gateway = new Gateway(services, fleet);
  const server = await listenOnLoopback(
    createServer((request, response) => {
      gateway.serve(request, response).catch((error) => response.writeHead(400).end(String(error)));
    }),
  );
  const endpoint = `http://127.0.0.1:${server.port}`;
  const credentials = { accessKeyId: 'sandbox', secretAccessKey: 'sandbox' };

  function intercept(interceptor: Interceptor): () => void {
    gateway.interceptors.add(interceptor);
    return () => gateway.interceptors.delete(interceptor);
  }

  return {
    endpoint,
    region: REGION,
    account: ACCOUNT,
    env: sdkSettings(endpoint, credentials),
    clientConfig: { endpoint, region: REGION, credentials },
    addInstance: (instance) => fleet.addInstance(instance),
    instance: (id) => fleet.instance(id),
    instances: fleet.instances,
    setState: (id, next) => fleet.setState(id, next),
    terminate: (id) => fleet.terminate(id),
    forget: (id) => fleet.forget(id),
    onStateChange: (listener) => fleet.onStateChange(listener),
    onPower: (listener) => fleet.onPower(listener),
    reboot: (id) => fleet.reboot(id),
    addGroup: (group) => fleet.addGroup(group),
    groups: fleet.groups,
    deleteGroup(name) {
      for (const instance of [...fleet.instances.values()].filter(({ group }) => group === name)) {
        for (const action of instance.openActions.slice(0, 1)) fleet.complete(action, 'ABANDON');
        instance.lifecycleState = undefined;
        fleet.terminate(instance.id);
      }
      fleet.groups.delete(name);
    },
    scaleIn: (id, move) => fleet.scaleIn(id, move).map((action) => lifecycleEvent(action)),
    expiredHooks: fleet.expired,
    balancers,
    putEvents,
    onPutEvent: (listener) => busListeners.add(listener),
    emit(event) {
      for (const listener of busListeners) listener(event, 'default');
    },
    addStateMachine(name, run = () => {}) {
      const machineArn = arn('states', `stateMachine:${name}`);
      machines.set(machineArn, run);
      return machineArn;
    },
    executions,
    addFunction: (name, handler) => functions.set(name, handler),
    secrets,
    state,
    calls: gateway.calls,
    failNext(action, fault, times = 1) {
      let left = times;
      intercept((call) => ([call.action, '*'].includes(action) && left-- > 0 ? fault : undefined));
    },
    intercept,
    limits,
    reset() {
      fleet.reset();
      limits.pageSize = DEFAULT_PAGE_SIZE;
      Object.assign(state, freshAccount());
      for (const log of [putEvents, executions, gateway.calls]) log.length = 0;
      for (const table of [busListeners, machines, functions, secrets, balancers, gateway.interceptors]) table.clear();
    },
    async stop() {
      fleet.reset();
      await server.stop();
    },
  };
}

function sdkSettings(endpoint: string, credentials: AwsStandIn['clientConfig']['credentials']): Record<string, string> {
  return {
    AWS_ENDPOINT_URL: endpoint,
    AWS_REGION: REGION,
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_SESSION_TOKEN: '',
    AWS_PROFILE: '',
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
  };
}
