import type { NodeTerm, Pod } from '../model/cluster.js';
import type { Storage, Volume } from '../model/placement.js';
import type { Kube } from './client.js';
import { addressOf, fieldIs, pathOf } from './paths.js';
import type { WireClaim, WireCsiNode, WireVolume } from './wire.js';

const EBS_DRIVER = 'ebs.csi.aws.com';
/** The labels by which a volume of before CSI gives its place. Several values are joined by two underscores. */
const PLACE_LABEL = /^(?:topology|failure-domain\.beta)\.kubernetes\.io\/(zone|region)$/;

export interface Claim {
  readonly key: string;
  readonly volume?: string;
  /** The claim of an ephemeral volume belongs to its pod, so the replacement gets another. */
  readonly isEphemeral: boolean;
  readonly isShareable: boolean;
}

export function readClaim({ metadata, spec }: WireClaim): Claim {
  const modes = spec?.accessModes ?? [];
  const isEphemeral = metadata?.ownerReferences?.some(({ kind, controller }) => kind === 'Pod' && controller) === true;
  return {
    key: `${metadata?.namespace}/${metadata?.name}`,
    volume: spec?.volumeName || undefined,
    isEphemeral,
    isShareable: isEphemeral || modes.includes('ReadWriteMany') || modes.join() === 'ReadOnlyMany',
  };
}

export function readVolume({ metadata, spec }: WireVolume): Volume {
  const byLabels = Object.entries(metadata?.labels ?? {}).flatMap(([label, value]): NodeTerm[][] => {
    const [, place] = PLACE_LABEL.exec(label) ?? [];
    if (!place) return [];
    const keys = [label, `topology.kubernetes.io/${place}`];
    const isThere = keys.map((key) => ({ matchExpressions: [{ key, operator: 'In', values: value.split('__') }] }));
    return [[...isThere, { matchExpressions: keys.map((key) => ({ key, operator: 'DoesNotExist' })) }]];
  });
  const handle = spec?.csi?.volumeHandle ?? spec?.awsElasticBlockStore?.volumeID.split('/').at(-1);
  const driver = spec?.csi?.driver ?? EBS_DRIVER;
  const modes = spec?.accessModes ?? [];
  const attachment = handle ? { driver, name: `kubernetes.io/csi/${driver}^${handle}` } : undefined;
  return {
    reach: [spec?.nodeAffinity?.required?.nodeSelectorTerms ?? [], ...byLabels],
    attachment,
    // Nothing enforces ReadWriteOnce for a driver that attaches nothing, such as that of EFS.
    isExclusive:
      modes.includes('ReadWriteOncePod') ||
      (attachment?.driver.startsWith('ebs.csi.') === true && !modes.includes('ReadWriteMany')),
  };
}

/** By claim, the volume that the replacement of its pod would use. */
export function volumesOfClaims(claims: readonly Claim[], volumes: ReadonlyMap<string, Volume>): Map<string, Volume> {
  return new Map(
    claims.flatMap(({ key, volume: name = '', isEphemeral }): [string, Volume][] => {
      const volume = volumes.get(name);
      if (!volume) return [];
      return [[key, isEphemeral ? { ...volume, reach: [], isExclusive: false } : volume]];
    }),
  );
}

/** Reads only the claims of these pods, and their volumes. */
export async function findVolumes(kube: Kube, pods: readonly Pod[]): Promise<Map<string, Volume>> {
  const volumes = new Map<string, Volume>();
  const reads = [...new Set(pods.flatMap(({ claims }) => claims))].map(async (key) => {
    const wire = await kube.find<WireClaim>(pathOf('persistentvolumeclaims', addressOf(key)));
    const claim = wire && readClaim(wire);
    const name = claim?.volume;
    const volume = name && (await kube.find<WireVolume>(pathOf('persistentvolumes', { name })));
    if (volume) volumes.set(name, readVolume(volume));
    return claim ?? [];
  });
  return volumesOfClaims((await Promise.all(reads)).flat(), volumes);
}

/** The CSI drivers that have registered with this node's kubelet. */
export async function readDrivers(kube: Kube, node: string): Promise<string[]> {
  const names = ({ spec }: WireCsiNode): string[] => spec.drivers?.map(({ name }) => name) ?? [];
  return (await kube.list(pathOf('csinodes'), names, { fieldSelector: fieldIs('metadata.name', node) })).items.flat();
}

export async function listVolumeLimits(kube: Kube): Promise<Storage['limits']> {
  const { items } = await kube.list(pathOf('csinodes'), ({ metadata, spec }: WireCsiNode) => {
    const limits = (spec.drivers ?? []).flatMap(({ name, allocatable }) =>
      allocatable?.count === undefined ? [] : [[name, allocatable.count] as const],
    );
    return [metadata?.name ?? '', Object.fromEntries(limits)] as const;
  });
  return new Map(items);
}
