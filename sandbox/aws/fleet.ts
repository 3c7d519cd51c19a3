import { randomBytes, randomUUID } from 'node:crypto';
import {
  type Group,
  type Hook,
  type Instance,
  type InstanceState,
  type LifecycleAction,
  type Place,
  REGION,
  type Tags,
  TERMINATING,
} from './model.js';

export type NewInstance = Partial<
  Pick<
    Instance,
    | 'id'
    | 'tags'
    | 'state'
    | 'zone'
    | 'privateDnsName'
    | 'launchTime'
    | 'group'
    | 'launchedWith'
    | 'terminationProtection'
    | 'isManaged'
    | 'isOmitted'
    | 'type'
    | 'stopProtection'
    | 'hasInstanceStoreRoot'
    | 'spot'
    | 'stopMs'
    | 'terminateMs'
    | 'rebootMs'
  >
>;

export interface NewGroup {
  name: string;
  tags?: Tags;
  hooks?: (Pick<Hook, 'name'> & Partial<Hook>)[];
}

export interface Move {
  origin?: Place;
  destination?: Place;
}

export type StateListener = (instance: Instance) => void;
export type PowerListener = (instance: Instance, isOn: boolean) => void;

const SHUTDOWN_MS = 50;
const REBOOT_MS = 800;
const MAX_HEARTBEATS = 100;
const MAX_WAIT_MS = 48 * 3_600_000;

/** The account's instances and Auto Scaling groups, and how they change. */
export class Fleet {
  readonly instances = new Map<string, Instance>();
  readonly groups = new Map<string, Group>();
  /** Lifecycle actions that ran out of time because nobody completed them. */
  readonly expired: LifecycleAction[] = [];
  private readonly listeners = new Set<StateListener>();
  private readonly powerListeners = new Set<PowerListener>();
  private readonly timers = new Map<string, NodeJS.Timeout>();
  private readonly openedAt = new WeakMap<LifecycleAction, number>();

  addInstance(given: NewInstance = {}): Instance {
    const launchTime = given.launchTime ?? new Date(Date.now() - 24 * 3_600_000);
    const instance: Instance = {
      ...given,
      type: given.type ?? 'm6i.large',
      id: given.id ?? `i-${randomBytes(9).toString('hex').slice(1)}`,
      tags: { ...given.tags, ...(given.group && { 'aws:autoscaling:groupName': given.group }) },
      state: given.state ?? 'running',
      zone: given.zone ?? `${REGION}a`,
      launchTime,
      stateSince: launchTime,
      terminationProtection: given.terminationProtection ?? false,

      lifecycleState: given.group && 'InService',
      openActions: [],
    };
    this.instances.set(instance.id, instance);
    return instance;
  }

  addGroup({ name, tags = {}, hooks = [] }: NewGroup): Group {
    const defaults = { heartbeatTimeout: 3600, transition: TERMINATING, defaultResult: 'ABANDON' } as const;
    const group = { name, tags, hooks: hooks.map((hook) => ({ ...defaults, ...hook })) };
    this.groups.set(name, group);
    return group;
  }

  instance(id: string): Instance {
    const instance = this.instances.get(id);
    if (!instance) throw new Error(`The AWS stand-in has no instance ${id}`);
    return instance;
  }

  onStateChange(listener: StateListener): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  setState(id: string, state: InstanceState): void {
    const instance = this.instance(id);
    this.cancel(id);
    if (instance.state === state) return;
    instance.state = state;
    instance.stateSince = new Date();
    if (state === 'pending') instance.launchTime = instance.stateSince;
    if (state === 'shutting-down' || state === 'terminated') instance.endingAt ??= Date.now();
    // A hook stays open if its instance is terminated by something else, such as a Spot reclaim.
    if (state === 'terminated' && instance.openActions.length === 0) instance.lifecycleState = undefined;
    for (const listener of this.listeners) listener(instance);
  }

  /** Goes through `shutting-down`, so that a caller who does not wait for EC2 to confirm is caught. */
  terminate(id: string): void {
    if (['shutting-down', 'terminated'].includes(this.instance(id).state)) return;
    this.pass(id, 'shutting-down', 'terminated', this.instance(id).terminateMs);
  }

  /** If the instance is in a group, Auto Scaling then finds it unhealthy and terminates it. */
  stop(id: string): void {
    const { state, group, stopMs = SHUTDOWN_MS } = this.instance(id);
    if (state !== 'running') return;
    this.setState(id, 'stopping');
    this.later(id, stopMs, () => {
      this.setState(id, 'stopped');
      if (group) this.later(id, SHUTDOWN_MS, () => this.terminate(id));
    });
  }

  onPower(listener: PowerListener): void {
    this.powerListeners.add(listener);
  }

  /** The request is only queued, so the system runs on for a while. EC2 calls the instance running throughout. */
  reboot(id: string): void {
    const instance = this.instance(id);
    const { rebootMs = REBOOT_MS } = instance;
    const tell = (isOn: boolean): void => {
      for (const listener of this.powerListeners) listener(instance, isOn);
    };
    this.later(id, rebootMs / 4, () => {
      tell(false);
      this.later(id, (3 * rebootMs) / 4, () => tell(true));
    });
  }

  forget(id: string): void {
    this.cancel(id);
    for (const action of this.instance(id).openActions) this.cancel(action.token);
    this.instances.delete(id);
  }

  scaleIn(id: string, { origin = 'AutoScalingGroup', destination = 'EC2' }: Move = {}): LifecycleAction[] {
    const instance = this.instance(id);
    const group = this.groups.get(instance.group ?? '');
    if (!group) throw new Error(`${id} is in no group that the AWS stand-in knows: call addGroup first`);
    const warmState = destination === 'WarmPool' ? 'Warmed:Pending:Wait' : 'Warmed:Terminating:Wait';
    instance.lifecycleState = [origin, destination].includes('WarmPool') ? warmState : 'Terminating:Wait';
    if (destination === 'AutoScalingGroup') instance.lifecycleState = 'ReplacingRootVolume:Wait';
    else if (destination !== 'WarmPool') instance.endingAt ??= Date.now();
    instance.openActions = group.hooks
      .filter((hook) => hook.transition === TERMINATING)
      .map((hook) => ({
        instanceId: id,
        group: group.name,
        hook: hook.name,
        token: randomUUID(),
        origin,
        destination,
      }));
    for (const action of instance.openActions) {
      this.openedAt.set(action, Date.now());
      this.heartbeat(action);
    }
    if (instance.openActions.length === 0) this.release(instance, destination);
    return [...instance.openActions];
  }

  heartbeat(action: LifecycleAction): void {
    const hook = this.groups.get(action.group)?.hooks.find(({ name }) => name === action.hook);
    if (!hook) return;
    const timeout = hook.heartbeatTimeout * 1000;
    const limit = (this.openedAt.get(action) ?? 0) + Math.min(MAX_WAIT_MS, MAX_HEARTBEATS * timeout);
    this.later(action.token, Math.min(timeout, limit - Date.now()), () => {
      this.expired.push(action);
      this.complete(action, hook.defaultResult);
    });
  }

  complete(action: LifecycleAction, result: Hook['defaultResult']): void {
    const instance = this.instance(action.instanceId);
    const closing = result === 'ABANDON' ? instance.openActions : [action];
    for (const { token } of closing) this.cancel(token);
    instance.openActions = instance.openActions.filter((open) => !closing.includes(open));
    if (instance.openActions.length === 0) this.release(instance, action.destination);
  }

  /** The listeners are kept, because the simulated kubelets last longer than one scenario. */
  reset(): void {
    for (const key of this.timers.keys()) this.cancel(key);
    this.instances.clear();
    this.groups.clear();
    this.expired.length = 0;
  }

  private release(instance: Instance, destination: Place): void {
    if (instance.state === 'terminated') {
      instance.lifecycleState = undefined;
    } else if (destination === 'AutoScalingGroup') {
      // Only its root volume is replaced. A test says when it is back in service.
      instance.lifecycleState = 'ReplacingRootVolume:Proceed';
    } else if (destination === 'WarmPool') {
      instance.lifecycleState = 'Warmed:Stopped';
      this.pass(instance.id, 'stopping', 'stopped');
    } else {
      instance.lifecycleState = 'Terminating:Proceed';
      this.terminate(instance.id);
    }
  }

  private pass(id: string, through: InstanceState, to: InstanceState, takesMs = SHUTDOWN_MS): void {
    this.setState(id, through);
    this.later(id, takesMs, () => this.setState(id, to));
  }

  private later(key: string, ms: number, run: () => void): void {
    this.cancel(key);
    this.timers.set(key, setTimeout(run, ms).unref());
  }

  private cancel(key: string): void {
    clearTimeout(this.timers.get(key));
    this.timers.delete(key);
  }
}
