import { ignoring, type Manifest } from '../api/client.js';
import type { Machine } from '../api/objects.js';
import { CLUSTER, type SandboxNode } from '../builders/nodes.js';
import { CLUSTER_API_FINALIZER } from '../machines/cluster-api.js';
import { MachinePool } from './machine-pool.js';

const SET = 'cluster.x-k8s.io/set-name';

/** Cluster API's MachineDeployment, in API version v1beta2. It starts no rollout of its own, as with the strategy OnDelete. */
export class MachineDeploymentPool extends MachinePool {
  readonly ownerResource = 'machinedeployments';
  readonly ownerKey = `default/${this.options.name}`;
  protected readonly machines = this.world.view.clusterApiMachines;
  protected readonly deleteFirst = 'cluster.x-k8s.io/delete-machine';

  /** With a step of -1, the last change is taken back. */
  async changeTemplate(strategy = 'OnDelete', step = 1): Promise<void> {
    this.generation += step;
    const spec = { template: this.setSpec().template, rollout: { strategy: { type: strategy } } };
    await this.world.api.patch('machinedeployments', this.ownerKey, { spec });
  }

  protected async createOwner(): Promise<void> {
    const { name, size } = this.options;
    await this.world.api.create('machinedeployments', {
      metadata: { name },
      spec: { ...this.setSpec(), replicas: size },
    });
  }

  protected async machineManifest(name: string): Promise<Manifest & { spec: object }> {
    const set = this.setName;
    await this.world.api
      .create('cluster-api-sets', { metadata: { name: set }, spec: this.setSpec() })
      .catch(ignoring(409));
    const labels = { pool: this.options.name, 'cluster.x-k8s.io/deployment-name': this.options.name, [SET]: set };
    return { metadata: { name, labels, finalizers: [CLUSTER_API_FINALIZER] }, spec: this.setSpec().template.spec };
  }

  protected statusOf({ node }: { node?: SandboxNode }): object {
    return node ? { phase: 'Running', nodeRef: { name: node.name } } : { phase: 'Provisioning' };
  }

  /** A Machine that is being deleted already goes first. Then it shrinks its oldest set that is not the present one. */
  protected inDeletionOrder(machines: Machine[]): Machine[] {
    const rank = ({ metadata, status }: Machine): string => {
      const inSet = this.deleteFirst in (metadata.annotations ?? {}) ? 1 : status?.nodeRef ? 3 : 2;
      const set = metadata.labels?.[SET];
      return metadata.deletionTimestamp ? '' : `${Number(set === this.setName)} ${set} ${inSet}`;
    };
    return machines.sort((a, b) => rank(a).localeCompare(rank(b)));
  }

  private get setName(): string {
    return `${this.options.name}-set-${this.generation}`;
  }

  private setSpec(): { clusterName: string; selector: object; template: { metadata: object; spec: object } } {
    const labels = { pool: this.options.name };
    const infrastructureRef = {
      apiGroup: 'infrastructure.cluster.x-k8s.io',
      kind: 'AWSMachineTemplate',
      name: `template-${this.generation}`,
    };
    const spec = { clusterName: CLUSTER, bootstrap: { dataSecretName: 'boot' }, infrastructureRef };
    return { clusterName: CLUSTER, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } };
  }
}
