import type { Api } from '../api/client.js';
import type { Machine } from '../api/objects.js';
import { keyOf } from '../api/objects.js';
import { CLUSTER_API_KINDS, type ClusterApiResource, type MachineResource } from '../api/resources.js';
import type { View } from '../api/view.js';
import type { AwsStandIn } from '../aws/index.js';
import type { SandboxNode } from '../builders/nodes.js';
import { CLUSTER } from '../builders/nodes.js';
import { waitFor } from '../wait.js';
import { AWS_MACHINE_FINALIZER, CLUSTER_API_FINALIZER, ClusterApiController, type Wait } from './cluster-api.js';
import type { DrainRuleSpec } from './drain-rules.js';
import { KARPENTER_FINALIZER, KarpenterController } from './karpenter.js';

export interface OwnerOptions {
  readonly name?: string;
  readonly annotations?: Record<string, string>;
  readonly labels?: Record<string, string>;
}

export interface ClusterApiOptions extends OwnerOptions {
  readonly namespace?: string;
  readonly clusterName?: string;
  /** In seconds. */
  readonly timeouts?: Partial<Record<Wait, number>>;
}

/** The Machines that are not OpenShift's, with their controllers. */
export class OtherMachines {
  readonly clusterApi: ClusterApiController;
  readonly karpenter: KarpenterController;

  constructor(
    private readonly api: Api,
    controllers: Api,
    private readonly view: View,
    aws: AwsStandIn,
    report: (error: unknown) => void,
  ) {
    this.clusterApi = new ClusterApiController(controllers, view, aws, report);
    this.karpenter = new KarpenterController(controllers, view, aws, report);
  }

  /** Returns the Machine's name. Leave out the node's name to make a Machine of another cluster. */
  async addClusterApiMachine(
    node: Pick<SandboxNode, 'providerId'> & { name?: string },
    {
      name = `capi-${node.name}`,
      namespace = 'default',
      clusterName = CLUSTER,
      timeouts = {},
      ...metadata
    }: ClusterApiOptions = {},
  ): Promise<string> {
    const { resource } = this.view.clusterApiMachines;
    const group = 'infrastructure.cluster.x-k8s.io';
    const isOld = resource === 'cluster-api-v1beta1';
    const reference = isOld ? { apiVersion: `${group}/v1beta2` } : { apiGroup: group };
    const limits = Object.entries(timeouts).map(([wait, seconds]) =>
      isOld ? [`${wait}Timeout`, `${seconds}s`] : [`${wait}TimeoutSeconds`, seconds],
    );
    await this.api.create('awsmachines', {
      metadata: { name, namespace, finalizers: [AWS_MACHINE_FINALIZER] },
      spec: { providerID: node.providerId },
    });
    await this.api.create(resource, {
      metadata: { name, namespace, finalizers: [CLUSTER_API_FINALIZER], ...metadata },
      spec: {
        clusterName,
        providerID: node.providerId,
        bootstrap: { dataSecretName: name },
        infrastructureRef: { ...reference, kind: 'AWSMachine', name },
        ...(limits.length > 0 && (isOld ? Object.fromEntries(limits) : { deletion: Object.fromEntries(limits) })),
      },
    });
    await this.api.patchStatus(resource, `${namespace}/${name}`, {
      status: { nodeRef: { name: node.name ?? 'elsewhere' } },
    });
    if (node.name)
      await this.api.patch('nodes', node.name, { metadata: { annotations: { 'cluster.x-k8s.io/machine': name } } });
    await waitFor(() => this.find(name)?.status, { what: `machine ${name}` });
    return name;
  }

  async addDrainRule(name: string, spec: DrainRuleSpec, namespace = 'default'): Promise<void> {
    await this.api.create(this.kinds.rules, { metadata: { name, namespace }, spec });
  }

  /** The Cluster object that the Machines name. Only a rule with a `clusterSelector` needs it. */
  async addCluster(labels: Record<string, string>): Promise<void> {
    await this.api.create(this.kinds.clusters, { metadata: { name: CLUSTER, labels } });
  }

  /** Gives the claim's name. */
  async addNodeClaim(
    node: SandboxNode,
    { name = `claim-${node.name}`, graceSeconds, ...metadata }: OwnerOptions & { graceSeconds?: number } = {},
  ): Promise<string> {
    const finalizers = [KARPENTER_FINALIZER];
    const nodeClassRef = { group: 'karpenter.k8s.aws', kind: 'EC2NodeClass', name: 'default' };
    const claim = await this.api.create('nodeclaims', {
      metadata: { name, finalizers, ...metadata },
      spec: { nodeClassRef, requirements: [], terminationGracePeriod: graceSeconds && `${graceSeconds}s` },
    });
    await this.api.patchStatus('nodeclaims', name, { status: { nodeName: node.name, providerID: node.providerId } });
    const ownerReferences = [{ apiVersion: 'karpenter.sh/v1', kind: 'NodeClaim', name, uid: claim.metadata.uid }];
    await this.api.patch('nodes', node.name, {
      metadata: { finalizers, ownerReferences, labels: { 'karpenter.sh/nodepool': 'default' } },
    });
    await waitFor(() => this.find(name)?.status, { what: `nodeclaim ${name}` });
    return name;
  }

  /** A Machine of any kind, OpenShift's too. */
  find(name: string): Machine | undefined {
    return this.locate(name)?.machine;
  }

  async delete(name: string): Promise<void> {
    const { resource, machine } = this.locate(name) ?? {};
    if (resource && machine) await this.api.delete(resource, keyOf(machine));
  }

  private get kinds(): (typeof CLUSTER_API_KINDS)[ClusterApiResource] {
    return CLUSTER_API_KINDS[this.view.clusterApiMachines.resource as ClusterApiResource];
  }

  private locate(name: string): { resource: MachineResource; machine: Machine } | undefined {
    return this.view.machineInformers
      .flatMap((informer) => informer.all().map((machine) => ({ resource: informer.resource, machine })))
      .find(({ machine }) => machine.metadata.name === name);
  }
}
