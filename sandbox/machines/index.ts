import type { Api } from '../api/client.js';
import type { Machine } from '../api/objects.js';
import { keyOf } from '../api/objects.js';
import type { MachineResource } from '../api/resources.js';
import type { View } from '../api/view.js';
import type { AwsStandIn } from '../aws/index.js';
import type { SandboxNode } from '../builders/nodes.js';
import { CLUSTER } from '../builders/nodes.js';
import { waitFor } from '../wait.js';
import { CLUSTER_API_FINALIZER, ClusterApiController } from './cluster-api.js';
import { KARPENTER_FINALIZER, KarpenterController } from './karpenter.js';

export interface OwnerOptions {
  readonly name?: string;
  readonly annotations?: Record<string, string>;
  readonly labels?: Record<string, string>;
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
      ...metadata
    }: OwnerOptions & { namespace?: string; clusterName?: string } = {},
  ): Promise<string> {
    const { resource } = this.view.clusterApiMachines;
    const group = 'infrastructure.cluster.x-k8s.io';
    const reference = resource === 'cluster-api-v1beta1' ? { apiVersion: `${group}/v1beta2` } : { apiGroup: group };
    await this.api.create(resource, {
      metadata: { name, namespace, finalizers: [CLUSTER_API_FINALIZER], ...metadata },
      spec: {
        clusterName,
        providerID: node.providerId,
        bootstrap: { dataSecretName: name },
        infrastructureRef: { ...reference, kind: 'AWSMachine', name },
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

  /** Gives the claim's name. */
  async addNodeClaim(
    node: SandboxNode,
    { name = `claim-${node.name}`, ...metadata }: OwnerOptions = {},
  ): Promise<string> {
    const finalizers = [KARPENTER_FINALIZER];
    const nodeClassRef = { group: 'karpenter.k8s.aws', kind: 'EC2NodeClass', name: 'default' };
    const claim = await this.api.create('nodeclaims', {
      metadata: { name, finalizers, ...metadata },
      spec: { nodeClassRef, requirements: [] },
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

  private locate(name: string): { resource: MachineResource; machine: Machine } | undefined {
    return this.view.machineInformers
      .flatMap((informer) => informer.all().map((machine) => ({ resource: informer.resource, machine })))
      .find(({ machine }) => machine.metadata.name === name);
  }
}
