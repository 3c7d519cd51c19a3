/** `killed` ran out of grace. */
export type ContainerEvent =
  'prestop' | 'sigterm' | 'stopped' | 'killed' | 'sidecar-sigterm' | 'sidecar-stopped' | 'sidecar-killed';

/** `succeeded` and `failed` are its last phase. `error` could not unmount. `unready` follows a reboot. */
export type PodEvent =
  ContainerEvent | 'started' | 'unready' | 'succeeded' | 'failed' | 'error' | 'unpublished' | 'removed';

/** `in-use` and `not-in-use` are what the Node's status reports. */
export type VolumeEvent = 'in-use' | 'unstaged' | 'not-in-use';

export type NodeEvent = 'kubelet-restarted' | 'powered-off' | 'rebooted';

/** Something that a kubelet did. `pod` and `uid` are empty if it concerns a volume or the whole node. */
export interface JournalEntry {
  readonly pod: string;
  readonly uid: string;
  readonly node: string;
  readonly volume?: string;
  readonly event: PodEvent | VolumeEvent | NodeEvent;
  readonly at: number;
}

export type Note = (entry: Pick<JournalEntry, 'node' | 'event'> & Partial<JournalEntry>) => void;
