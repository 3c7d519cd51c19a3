import type { Labels } from '../model/cluster.js';

const MCO_PAIRS = [
  ['currentConfig', 'desiredConfig'],
  ['currentImage', 'desiredImage'],
  ['lastAppliedDrain', 'desiredDrain'],
] as const;

/** Whether a Node's annotations show that the MCO is updating it. */
export function isMcoUpdating(annotations: Labels): boolean {
  const read = (name: string): string => annotations[`machineconfiguration.openshift.io/${name}`] ?? '';
  return (
    !['', 'Done'].includes(read('state')) || MCO_PAIRS.some(([current, desired]) => read(current) !== read(desired))
  );
}

/** Whether the annotations of a Node or of a SriovNetworkNodeState show an update in progress. */
export function isSriovUpdating(annotations: Labels): boolean {
  return ['state', 'desired-state', 'current-state'].some(
    (name) => !['', 'Idle'].includes(annotations[`sriovnetwork.openshift.io/${name}`] ?? ''),
  );
}
