import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Api } from '../api/client.js';
import { type Taint, timestamp } from '../api/objects.js';
import type { View } from '../api/view.js';
import type { AwsStandIn, NewInstance } from '../aws/index.js';
import { waitFor } from '../wait.js';

export const CLUSTER = 'sandbox';
export const CLUSTER_TAGS = { [`kubernetes.io/cluster/${CLUSTER}`]: 'owned' };
export const GROUP = 'workers';

export interface NodeOptions {
  readonly name?: string;
  readonly labels?: Record<string, string>;
  readonly annotations?: Record<string, string>;
  readonly taints?: Taint[];
  readonly cordoned?: boolean;
  /** @default true */
  readonly isReady?: boolean;
  readonly controlPlane?: boolean;
  /** `false` is bare metal: no instance and no providerID. An id takes an instance that exists already. */
  readonly instance?: NewInstance | string | false;
  readonly allocatable?: Record<string, string>;
}

export interface SandboxNode {
  readonly name: string;
  readonly uid: string;
  readonly instanceId: string;
  readonly providerId: string;
}

/** Registers Nodes, each with its instance in the AWS stand-in. */
export class Nodes {
  private count = 0;

  constructor(
    private readonly api: Api,
    private readonly view: View,
    private readonly aws: AwsStandIn,
  ) {}

  /** Default names are never used twice, because the controller manager remembers nodes across resets. */
  async add(options: NodeOptions = {}): Promise<SandboxNode> {
    const { name = `worker-${++this.count}`, instance: wanted = {} } = options;
    const instance =
      typeof wanted === 'string'
        ? this.aws.instance(wanted)
        : wanted && this.aws.addInstance({ tags: CLUSTER_TAGS, group: GROUP, ...wanted });
    const providerId = instance ? `aws:///${instance.zone}/${instance.id}` : '';
    const resources = { cpu: '64', memory: '256Gi', pods: '250', ...options.allocatable };
    const { metadata } = await this.api.create('nodes', {
      metadata: {
        name,
        labels: {
          'kubernetes.io/hostname': name,
          'kubernetes.io/os': 'linux',
          // A kubelet sets this too. The node controller would otherwise add it later, in a race with the test's writes.
          'beta.kubernetes.io/os': 'linux',
          [`node-role.kubernetes.io/${options.controlPlane ? 'control-plane' : 'worker'}`]: '',
          ...(instance && { 'topology.kubernetes.io/zone': instance.zone }),
          ...options.labels,
        },
        annotations: { 'volumes.kubernetes.io/controller-managed-attach-detach': 'true', ...options.annotations },
      },
      spec: { providerID: providerId, taints: options.taints, unschedulable: options.cordoned },
      status: {
        capacity: resources,
        allocatable: resources,
        nodeInfo: { bootID: randomUUID() },
        conditions: [
          {
            type: 'Ready',
            status: options.isReady === false ? 'False' : 'True',
            lastHeartbeatTime: timestamp(),
            lastTransitionTime: timestamp(),
          },
        ],
      },
    });
    await waitFor(() => this.view.nodes.get(name)?.metadata.uid === metadata.uid, { what: `node ${name}` });
    return { name, uid: metadata.uid, instanceId: instance ? instance.id : '', providerId };
  }

  /** Somebody deletes the Node, and its kubelet registers it again. Its pods run on meanwhile. */
  async registerAgain(node: SandboxNode, afterMs: number): Promise<SandboxNode> {
    await this.api.delete('nodes', node.name);
    await sleep(afterMs);
    return this.add({ name: node.name, instance: node.instanceId });
  }

  addMany(count: number, options: NodeOptions = {}): Promise<SandboxNode[]> {
    return Promise.all(Array.from({ length: count }, () => this.add(options)));
  }
}
