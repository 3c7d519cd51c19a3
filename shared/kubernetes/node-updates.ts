import type { Labels } from '../model/cluster.js';

const MCO_PAIRS = [
  ['currentConfig', 'desiredConfig'],
  ['currentImage', 'desiredImage'],
  ['lastAppliedDrain', 'desiredDrain'],
] as const;

/** From a Node's annotations. */
export function isMcoUpdating(annotations: Labels): boolean {
  const read = (name: string): string => annotations[`machineconfiguration.openshift.io/${name}`] ?? '';
  return (
    !['', 'Done'].includes(read('state')) || MCO_PAIRS.some(([current, desired]) => read(current) !== read(desired))
  );
}

/** From the annotations of a Node or of a SriovNetworkNodeState. */
export function isSriovUpdating(annotations: Labels): boolean {
  return ['state', 'desired-state', 'current-state'].some(
    (name) => !['', 'Idle'].includes(annotations[`sriovnetwork.openshift.io/${name}`] ?? ''),
  );
}
