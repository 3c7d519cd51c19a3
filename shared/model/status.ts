import type { MachineKindName } from '../config/schema.js';
import type { Asker } from './asker.js';
import type { Explained } from './blocker.js';
import type { CalendarStatus } from './calendar.js';
import type { Profile } from './cluster.js';
import type { Cause } from './record.js';
import type { RollStatus } from './roll.js';

export interface MachineStatus {
  readonly name: string;
  readonly machineKind: MachineKindName;
  readonly hasOurHook: boolean;
  readonly deletingSince: string;
  readonly isStuck: boolean;
  readonly isIgnoredByMco: boolean;
  readonly why: string;
  readonly next?: { readonly rung: number; readonly what: string; readonly at?: string };
}

export interface SubjectStatus {
  readonly target: string;
  readonly instanceId?: string;
  readonly isCordoned: boolean;
  /** drainward's label keeps it out of its load balancers. */
  readonly isExcluded?: boolean;
  readonly pausedSince?: string;
  readonly pausedBy?: Asker;
  readonly causes: (Pick<Cause, 'kind' | 'state'> & Asker & { since: string; beginsAt?: string; deadline?: string })[];
  readonly machine?: MachineStatus;
  readonly blockers: Explained[];
  readonly notes: Explained[];
}

export interface Status {
  readonly cluster: Profile & {
    readonly pausedSince?: string;
    readonly pausedBy?: Asker;
    readonly mcoAffinity: 'present' | 'missing' | 'not-applicable' | 'unknown';
    /** Why the MCO's own check of its daemon would fail, or why that could not be read. */
    readonly mcoProblem?: string;
  };
  readonly subjects: SubjectStatus[];
  /** An earlier release leaves these two out. */
  readonly rolls?: RollStatus[];
  readonly calendar?: CalendarStatus;
}
