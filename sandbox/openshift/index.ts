import { randomUUID } from 'node:crypto';
import type { Webhooks } from '../admission/webhooks.js';
import type { Api } from '../api/client.js';
import { type LifecycleHook, timestamp } from '../api/objects.js';
import type { Resource } from '../api/resources.js';
import type { View } from '../api/view.js';
import type { AwsStandIn } from '../aws/index.js';
import { CLUSTER, type SandboxNode } from '../builders/nodes.js';
import type { Workloads } from '../builders/workloads.js';
import type { ControlPlane } from '../control-plane/index.js';
import { waitFor } from '../wait.js';
import { Autoscaler } from './autoscaler.js';
import { MACHINE_FINALIZER, MachineController } from './machine-controller.js';
import { machineWebhook } from './machine-webhook.js';
import { applySriovPolicy, MCO_DAEMON, MCO_NAMESPACE, mcoRollout, type Rollout, SRIOV_NAMESPACE } from './operators.js';

export const MACHINE_NAMESPACE = 'openshift-machine-api';
export const NAMESPACES = [MACHINE_NAMESPACE, MCO_NAMESPACE, SRIOV_NAMESPACE];

export const OPENSHIFT_KINDS: readonly Resource[] = [
  'machines',
  'infrastructures',
  'clusteroperators',
  'clusterversions',
  'sriovoperatorconfigs',
  'sriovnetworknodestates',
];

export interface ClusterOptions {
  /** @default 'HighlyAvailable' */
  readonly topology?: 'HighlyAvailable' | 'SingleReplica' | 'External';
  /** @default '4.14.10' */
  readonly release?: string;
  readonly managed?: boolean;
  readonly upgrading?: boolean;
}

export interface MachineOptions {
  readonly name?: string;
  readonly node?: SandboxNode;
  /** For a Machine without a Node. */
  readonly instanceId?: string;
  readonly role?: 'worker' | 'master';
  readonly phase?: string;
  readonly finalizers?: string[];
  readonly hooks?: { preDrain?: LifecycleHook[]; preTerminate?: LifecycleHook[] };
  readonly status?: object;
  /** Its providerSpec no longer passes the webhook. */
  readonly isInvalid?: boolean;
  /** @default 'm6i.xlarge' */
  readonly instanceType?: string;
}

/** OpenShift's objects and controllers. They act only through the API server. */
export class OpenShift {
  readonly machineController: MachineController;
  readonly autoscaler: Autoscaler;
  /** Add a type here to make its Machines stop validating, as a new release's stricter webhook can. */
  readonly retiredTypes = new Set<string>();
  private readonly api: Api;

  constructor(
    private readonly plane: ControlPlane,
    private readonly view: View,
    private readonly workloads: Workloads,
    private readonly webhooks: Webhooks,
    aws: AwsStandIn,
    report: (error: unknown) => void,
  ) {
    this.api = plane.apiAs('admin');
    this.machineController = new MachineController(plane.apiAs('machine-controller'), view, aws, report);
    this.autoscaler = new Autoscaler(plane.apiAs('autoscaler'), view);
  }

  /** Creates the objects by which a cluster says what it is, and the Machine API's webhook. */
  async describe({
    topology = 'HighlyAvailable',
    release = '4.14.10',
    managed,
    upgrading,
  }: ClusterOptions = {}): Promise<void> {
    const { api } = this;
    this.retiredTypes.clear();
    await this.webhooks.add(machineWebhook(this.retiredTypes));
    const resourceTags = managed ? [{ key: 'red-hat-managed', value: 'true' }] : undefined;
    await api.create('infrastructures', { metadata: { name: 'cluster' }, spec: {} });
    await api.patchStatus('infrastructures', 'cluster', {
      status: {
        infrastructureName: CLUSTER,
        controlPlaneTopology: topology,
        platformStatus: { type: 'AWS', aws: { region: 'us-east-1', resourceTags } },
      },
    });
    await api.create('clusterversions', { metadata: { name: 'version' }, spec: { clusterID: randomUUID() } });
    const conditions = [{ type: 'Progressing', status: upgrading ? 'True' : 'False', lastTransitionTime: timestamp() }];
    await api.patchStatus('clusterversions', 'version', {
      status: {
        desired: { version: release, image: 'release' },
        observedGeneration: 1,
        versionHash: 'hash',
        availableUpdates: [],
        conditions,
      },
    });
  }

  /** Call it once the nodes are there. The daemon tolerates every taint, as upstream's does. */
  async addMco(spec: object = {}): Promise<void> {
    await this.api.create('clusteroperators', { metadata: { name: 'machine-config' }, spec: {} });
    await this.workloads.daemonSet({
      name: 'machine-config-daemon',
      namespace: MCO_NAMESPACE,
      toleratesAll: true,
      grace: 1,
      strategy: { rollingUpdate: { maxUnavailable: '10%' } },
      spec: { nodeSelector: { 'kubernetes.io/os': 'linux' }, ...spec },
    });
  }

  /** The MCO keeps our affinity through a new image. */
  async updateDaemonImage(): Promise<void> {
    const containers = [{ name: 'main', image: 'newer' }];
    await this.api.patch('daemonsets', MCO_DAEMON, { spec: { template: { spec: { containers } } } });
  }

  /** Somebody deletes the daemon's DaemonSet, and the MCO makes it anew, without our affinity. */
  async recreateDaemon(): Promise<void> {
    const { spec } = await this.api.get('daemonsets', MCO_DAEMON);
    await this.api.delete('daemonsets', MCO_DAEMON);
    const template = { ...spec?.template, spec: { ...spec?.template.spec, affinity: undefined } };
    const metadata = { name: 'machine-config-daemon', namespace: MCO_NAMESPACE };
    await this.api.create('daemonsets', { metadata, spec: { ...spec, template } });
  }

  async addSriov(spec: { disableDrain?: boolean } = {}): Promise<void> {
    await this.api.create('sriovoperatorconfigs', { metadata: { name: 'default', namespace: SRIOV_NAMESPACE }, spec });
  }

  /** Gives the Machine's name. */
  async addMachine(options: MachineOptions): Promise<string> {
    const {
      node,
      role = 'worker',
      phase = 'Running',
      instanceType = 'm6i.xlarge',
      name = `${CLUSTER}-${node?.name ?? randomUUID().slice(0, 5)}`,
    } = options;
    const instanceId = node?.instanceId ?? options.instanceId;
    const labels = {
      'machine.openshift.io/cluster-api-cluster': CLUSTER,
      'machine.openshift.io/cluster-api-machine-role': role,
    };
    await this.api.create('machines', {
      metadata: {
        name,
        namespace: MACHINE_NAMESPACE,
        labels,
        finalizers: [MACHINE_FINALIZER, ...(options.finalizers ?? [])],
      },
      spec: {
        providerID: node?.providerId ?? (instanceId && `aws:///us-east-1a/${instanceId}`),
        lifecycleHooks: options.hooks,
        providerSpec: { value: { instanceType: options.isInvalid ? undefined : instanceType } },
      },
    });
    const nodeRef = node && { kind: 'Node', name: node.name, uid: node.uid };
    const status = { phase, nodeRef, providerStatus: { instanceId }, ...options.status };
    await this.api.patchStatus('machines', `${MACHINE_NAMESPACE}/${name}`, { status });
    await waitFor(() => this.machine(name)?.status, { what: `machine ${name}` });
    return name;
  }

  machine(name: string): ReturnType<View['machines']['get']> {
    return this.view.machines.get(`${MACHINE_NAMESPACE}/${name}`);
  }

  async deleteMachine(name: string): Promise<void> {
    await this.api.delete('machines', `${MACHINE_NAMESPACE}/${name}`);
  }

  mcoRollout(): Promise<Rollout> {
    return mcoRollout(this.plane.apiAs('mco'));
  }

  applySriovPolicy(node: string): Promise<'drained' | 'not drained'> {
    return applySriovPolicy(this.plane.apiAs('sriov'), this.view, node);
  }
}
