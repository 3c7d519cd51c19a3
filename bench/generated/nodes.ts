import { CREATED, digestOf, type Host, managedFields, PODS_PER_NODE, uidOf } from './shape.js';
import type { Entry, Fields, Stored } from './store.js';

const ROOMY = { cpu: '64', memory: '256Gi', pods: '110', 'ephemeral-storage': '100Gi' };
const FULL = { ...ROOMY, pods: String(PODS_PER_NODE) };
/** An autoscaler packs nodes tightly, so a pod must search long for room. */
const ROOMY_EVERY = 250;
const MANAGED = [managedFields('kubelet', 40), managedFields('kube-controller-manager', 15)];
const IMAGES = Array.from({ length: 20 }, (_, index) => ({
  names: [`images.example.com/app-${index}@sha256:${digestOf(index)}`, `images.example.com/app-${index}:v1`],
  sizeBytes: 100_000_000 + index,
}));
const CONDITIONS = ['MemoryPressure', 'DiskPressure', 'PIDPressure', 'Ready'].map((type) => ({
  type,
  status: type === 'Ready' ? 'True' : 'False',
  lastHeartbeatTime: CREATED,
  lastTransitionTime: CREATED,
  reason: `Kubelet${type}`,
  message: 'the kubelet has posted its status',
}));
const DRIVER = 'ebs.csi.aws.com';

const volumeOf = ({ index }: Host): string => `pvc-${uidOf(1, index)}`;
const diskOf = ({ index }: Host): string => `vol-0${digestOf(index).slice(0, 16)}`;

function entry(name: string, make: () => Omit<Stored, 'metadata'> & { metadata: { uid: string } }, rest = {}): Entry {
  const { namespace, labels = {}, fields }: Partial<Entry> = rest;
  const whole = (): Stored => {
    const { metadata, ...body } = make();
    return { metadata: { name, namespace, labels, creationTimestamp: CREATED, ...metadata }, ...body };
  };
  return { name, namespace, labels, fields, make: whole };
}

export function nodeEntry(host: Host): Entry {
  const { name, zone, instanceId, address, index } = host;
  const labels: Fields = {
    'kubernetes.io/hostname': name,
    'kubernetes.io/os': 'linux',
    'kubernetes.io/arch': 'amd64',
    'node-role.kubernetes.io/worker': '',
    'node.kubernetes.io/instance-type': 'm6i.4xlarge',
    'topology.kubernetes.io/region': 'us-east-1',
    'topology.kubernetes.io/zone': zone,
  };
  const disk = `kubernetes.io/csi/${DRIVER}^${diskOf(host)}`;
  const make = (): Stored => ({
    metadata: { name, uid: uidOf(0, index), managedFields: MANAGED },
    spec: { providerID: `aws:///${zone}/${instanceId}` },
    status: {
      capacity: ROOMY,
      allocatable: (index + 1) % ROOMY_EVERY === 0 ? ROOMY : FULL,
      conditions: CONDITIONS,
      addresses: [
        { type: 'InternalIP', address },
        { type: 'InternalDNS', address: name },
      ],
      nodeInfo: { bootID: uidOf(2, index), machineID: digestOf(index).slice(0, 32), kubeletVersion: 'v1.34.3' },
      images: IMAGES,
      volumesInUse: [disk],
      volumesAttached: [{ name: disk, devicePath: '' }],
    },
  });
  return entry(name, make, { labels, fields: { 'spec.unschedulable': 'false' } });
}

/** The volume of the host's database pod: its claim, the volume itself, and its attachment. */
export function storageEntries(host: Host, namespace: string, claim: string): [Entry, Entry, Entry] {
  const [volume, managed] = [volumeOf(host), [managedFields('csi', 12)]];
  const modes = { accessModes: ['ReadWriteOnce'], storageClassName: 'gp3', volumeMode: 'Filesystem' };
  const inZone = { matchExpressions: [{ key: 'topology.kubernetes.io/zone', operator: 'In', values: [host.zone] }] };
  const metadata = (kind: number): { uid: string; managedFields: object[] } => ({
    uid: uidOf(kind, host.index),
    managedFields: managed,
  });
  return [
    entry(
      claim,
      () => ({
        metadata: metadata(1),
        spec: { ...modes, volumeName: volume, resources: { requests: { storage: '10Gi' } } },
        status: { phase: 'Bound' },
      }),
      { namespace },
    ),
    entry(volume, () => ({
      metadata: metadata(3),
      spec: {
        ...modes,
        capacity: { storage: '10Gi' },
        csi: { driver: DRIVER, volumeHandle: diskOf(host) },
        claimRef: { namespace, name: claim },
        nodeAffinity: { required: { nodeSelectorTerms: [inZone] } },
      },
      status: { phase: 'Bound' },
    })),
    entry(`csi-${digestOf(host.index)}`, () => ({
      metadata: metadata(4),
      spec: { attacher: DRIVER, nodeName: host.name, source: { persistentVolumeName: volume } },
      status: { attached: true },
    })),
  ];
}
