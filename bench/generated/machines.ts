import { CLUSTER } from '../../sandbox/builders/nodes.js';
import { MACHINE_NAMESPACE } from '../../sandbox/openshift/index.js';
import { MACHINE_FINALIZER } from '../../sandbox/openshift/machine-controller.js';
import { CREATED, digestOf, type Host, managedFields, uidOf } from './shape.js';
import type { Entry, Stored } from './store.js';

const MANAGED = [managedFields('machineset-controller', 45), managedFields('machine-controller-manager', 25)];
const CONDITIONS = ['Drainable', 'InstanceExists', 'Terminable'].map((type) => ({
  type,
  status: 'True',
  lastTransitionTime: CREATED,
}));

const byName = (value: string): object => ({ filters: [{ name: 'tag:Name', values: [`${CLUSTER}-${value}`] }] });

/** The host's OpenShift Machine. */
export function machineEntry({ index, name: node, zone, instanceId, address }: Host): Entry {
  const name = `${CLUSTER}-worker-${zone}-${index}`;
  const labels = {
    'machine.openshift.io/cluster-api-cluster': CLUSTER,
    'machine.openshift.io/cluster-api-machine-role': 'worker',
    'machine.openshift.io/cluster-api-machineset': `${CLUSTER}-worker-${zone}`,
    'machine.openshift.io/instance-type': 'm6i.4xlarge',
    'machine.openshift.io/zone': zone,
  };
  const make = (): Stored => ({
    metadata: {
      name,
      namespace: MACHINE_NAMESPACE,
      labels,
      uid: uidOf(10, index),
      creationTimestamp: CREATED,
      finalizers: [MACHINE_FINALIZER],
      managedFields: MANAGED,
    },
    spec: {
      providerID: `aws:///${zone}/${instanceId}`,
      lifecycleHooks: {},
      providerSpec: {
        value: {
          kind: 'AWSMachineProviderConfig',
          ami: { id: `ami-0${digestOf(0).slice(0, 16)}` },
          instanceType: 'm6i.4xlarge',
          blockDevices: [{ ebs: { encrypted: true, volumeSize: 120, volumeType: 'gp3' } }],
          placement: { availabilityZone: zone, region: 'us-east-1' },
          securityGroups: [byName('node'), byName('lb')],
          subnet: byName(`private-${zone}`),
        },
      },
    },
    status: {
      phase: 'Running',
      conditions: CONDITIONS,
      addresses: [
        { type: 'InternalIP', address },
        { type: 'InternalDNS', address: node },
      ],
      nodeRef: { kind: 'Node', name: node, uid: uidOf(0, index) },
      providerStatus: { instanceId, instanceState: 'running' },
    },
  });
  return { name, namespace: MACHINE_NAMESPACE, labels, make };
}
