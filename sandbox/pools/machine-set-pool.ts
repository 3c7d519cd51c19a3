import type { Manifest } from '../api/client.js';
import type { Machine } from '../api/objects.js';
import { CLUSTER, type SandboxNode } from '../builders/nodes.js';
import { MACHINE_NAMESPACE } from '../openshift/index.js';
import { MACHINE_FINALIZER } from '../openshift/machine-controller.js';
import { MachinePool } from './machine-pool.js';

/** OpenShift's MachineSet, with its default policy for deletions. */
export class MachineSetPool extends MachinePool {
  readonly ownerResource = 'machinesets';
  readonly ownerKey = `${MACHINE_NAMESPACE}/${this.options.name}`;
  protected readonly machines = this.world.view.machines;
  protected readonly deleteFirst = 'machine.openshift.io/delete-machine';
  private uid = '';

  async changeTemplate(): Promise<void> {
    this.generation++;
    await this.world.api.patch('machinesets', this.ownerKey, { spec: { template: { spec: this.machineSpec() } } });
  }

  protected async createOwner(): Promise<void> {
    const { name, size } = this.options;
    const labels = { pool: name };
    const { metadata } = await this.world.api.create('machinesets', {
      metadata: { name, namespace: MACHINE_NAMESPACE },
      spec: {
        replicas: size,
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: this.machineSpec() },
      },
    });
    this.uid = metadata.uid;
  }

  protected async machineManifest(name: string): Promise<Manifest & { spec: object }> {
    const set = { apiVersion: 'machine.openshift.io/v1beta1', kind: 'MachineSet', name: this.options.name };
    const labels = { pool: set.name, 'machine.openshift.io/cluster-api-cluster': CLUSTER };
    const ownerReferences = [{ ...set, uid: this.uid, controller: true }];
    return {
      metadata: { name, namespace: MACHINE_NAMESPACE, labels, ownerReferences, finalizers: [MACHINE_FINALIZER] },
      spec: this.machineSpec(),
    };
  }

  protected statusOf({ node, failure }: { node?: SandboxNode; failure?: string }): object {
    if (failure) return { phase: 'Failed', errorReason: 'InvalidConfiguration', errorMessage: failure };
    return node
      ? { phase: 'Running', nodeRef: { kind: 'Node', name: node.name, uid: node.uid } }
      : { phase: 'Provisioning' };
  }

  /** A failed Machine ties with a marked one upstream. Here it wins, which is the worse outcome. */
  protected inDeletionOrder(machines: Machine[]): Machine[] {
    const rank = ({ metadata, status }: Machine): number =>
      status?.phase === 'Failed' ? 0 : metadata.annotations?.[this.deleteFirst] ? 1 : status?.nodeRef ? 3 : 2;
    return machines.filter(({ metadata }) => !metadata.deletionTimestamp).sort((a, b) => rank(a) - rank(b));
  }

  private machineSpec(): object {
    return { providerSpec: { value: { instanceType: 'm6i.xlarge', ami: { id: `ami-${this.generation}` } } } };
  }
}
