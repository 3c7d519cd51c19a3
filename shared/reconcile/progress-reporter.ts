import { neverAllows } from '../decide/facts/budgets.js';
import { isHook, isOpen, ofKind } from '../decide/facts/causes.js';
import { mayWrite } from '../decide/facts/pause.js';
import { podObject, workloadName } from '../decide/facts/pods.js';
import type { Remediation } from '../decide/index.js';
import type { Accountant } from '../history/accountant.js';
import { postNotice } from '../kubernetes/notices.js';
import { type Blocker, goesWithoutSaying, needsAttention } from '../model/blocker.js';
import { machineOf, type NodeUpdate, type PodAction, type Snapshot, type SurgeAction } from '../model/decision.js';
import type { Progress, ProgressKind } from '../model/progress.js';
import { type Ports, say } from '../observe/ports.js';
import { counted } from '../printable.js';
import { diagnosisOf, explainAll, sentence } from '../text/blockers.js';
import { DrainTracker } from './drain-tracker.js';

/** The steps that also become Kubernetes Events, with their reasons. */
const NOTICES: Partial<Record<ProgressKind, string>> = {
  cordoned: 'DrainwardCordoned',
  tainted: 'DrainwardOutOfService',
  blocked: 'DrainwardBlocked',
  drained: 'DrainwardDrained',
  released: 'DrainwardReleased',
  restored: 'DrainwardRestored',
  'handed-over': 'DrainwardHandedOver',
  stopped: 'DrainwardFenced',
  terminated: 'DrainwardTerminated',
  'finalizer-removed': 'DrainwardFinished',
};

const DELETIONS = {
  deadline: 'because the deadline leaves it no more time',
  force: 'because of --force',
  'dead-instance': 'because EC2 confirms that its instance is down',
};

/** Reports what a runner does and sees, to the CLI or the log and as Kubernetes Events. Each thing is reported once. */
export class ProgressReporter {
  private acted: boolean;
  private readonly accountant: Accountant | undefined;
  private readonly told = new Set<string>();
  private readonly tracker = new DrainTracker();
  private readonly notices: Promise<void>[] = [];
  private hasNoticedBlock = false;

  constructor(
    private readonly ports: Ports,
    private readonly subject: { readonly target: string },
    { accountant, hasActed = false }: { accountant?: Accountant; hasActed?: boolean } = {},
  ) {
    this.accountant = accountant;
    this.acted = hasActed;
  }

  /** Whether this runner has changed anything. If it has not, it posts no Event about being blocked. */
  get hasActed(): boolean {
    return this.acted;
  }

  did(snapshot: Snapshot | undefined, kind: ProgressKind, text: string): void {
    this.acted = true;
    this.tell({ kind, text });
    if (snapshot) this.notice(snapshot, kind, text);
  }

  updated(snapshot: Snapshot, { node, record, cordon, exclude, outOfService }: NodeUpdate): void {
    const object = `node/${node.name}`;
    const [before, after] = [node.record?.causes ?? [], record?.causes ?? []];
    const open = after.filter(isOpen).map(({ kind }) => kind);
    const ended = after.filter((cause) => cause.state === 'drained' && ofKind(before, cause.kind).some(isOpen));
    this.acted = true;
    if (record?.cordon && (cordon || !node.record?.cordon)) {
      this.did(
        snapshot,
        'cordoned',
        `cordoned ${object} for ${open.join(', ')}${cordon ? '' : ' (it was cordoned already)'}`,
      );
    } else if (after.length > before.length) {
      this.tell({ kind: 'recorded', text: `recorded ${after.at(-1)?.kind} on ${object}` });
    }
    if (exclude) this.tell({ kind: 'excluded', text: `excluded ${object} from external load balancers` });
    if (outOfService)
      this.did(snapshot, 'tainted', `tainted ${object} out of service: EC2 says ${snapshot.proof?.state}`);
    if (!ended.every(isHook)) this.did(snapshot, 'drained', `drained ${object}; it stays cordoned`);
    if ((node.record?.cordon && !record?.cordon) || outOfService === false) {
      const stays = node.isCordoned && cordon !== false ? '; it stays cordoned' : ' and uncordoned it';
      this.did(snapshot, 'restored', `restored ${object}${stays}`);
    }
  }

  asked(action: PodAction): void {
    const { pod, graceSeconds } = action;
    const grace = graceSeconds === undefined ? '' : ` with ${graceSeconds}s of grace`;
    const about = { object: podObject(pod), workload: workloadName(pod) };
    this.acted = true;
    if (action.kind === 'evict') this.tell({ kind: 'evicted', text: `evicted ${about.object}${grace}`, ...about });
    else this.tell({ kind: 'deleted', text: `deleted ${about.object}${grace}, ${DELETIONS[action.why]}`, ...about });
  }

  surged({ kind, pod }: SurgeAction): void {
    const object = podObject(pod);
    this.acted = true;
    if (kind === 'detach')
      this.tell({ kind: 'surged', text: `surging ${object}: it goes once its replacement is Ready`, object });
    else this.tell({ kind: 'put-back', text: `gave ${object} back to its ReplicaSet`, object });
  }

  /** Reports the pods and volumes that have gone. */
  track(snapshot: Snapshot, { blockers, pods }: Remediation): void {
    for (const progress of this.tracker.follow(snapshot, pods, blockers)) this.tell(progress);
  }

  saw(snapshot: Snapshot, { blockers, notes }: Remediation): void {
    const { budgets = [], studies } = snapshot.contents ?? {};
    // The remedy for a budget depends on what lies behind it. So it waits until that is read, and is said again if it changes.
    const isUnread = (key: string): boolean =>
      !studies?.has(key) && budgets.some((each) => each.key === key && neverAllows(each));
    const isNew = (blocker: Blocker): boolean => {
      const why = blocker.kind === 'budget' ? diagnosisOf(blocker, snapshot).why : '';
      return this.told.size < this.told.add(`${blocker.kind} ${blocker.object} ${why}`).size;
    };
    const sayable = blockers.filter((blocker) =>
      blocker.kind === 'budget' ? !isUnread(blocker.budget) : !goesWithoutSaying(blocker),
    );
    const fresh = explainAll(sayable.filter(isNew), snapshot, this.subject.target);
    if (snapshot.contents) this.ports.show?.(this.tracker.view(snapshot, blockers, this.subject.target));
    for (const blocker of fresh)
      this.tell({ kind: 'blocked', text: `waiting: ${sentence(blocker)}`, object: blocker.object });
    for (const note of explainAll(notes.filter(isNew), snapshot, this.subject.target)) {
      this.tell({ kind: 'note', text: `note: ${sentence(note)}`, object: note.object });
    }
  }

  /** Posts one Event for a drain that has come to a halt, instead of one for each blocked pod. */
  stalled(snapshot: Snapshot, blockers: readonly Blocker[]): void {
    // One notice can make a whole pool wait for `maxVoluntaryDrains`. Nothing has been done to those nodes, so they get
    // no Event.
    const worthAnEvent = blockers.filter((blocker) => needsAttention(blocker) && blocker.kind !== 'no-place');
    const [first, ...others] = explainAll(worthAnEvent, snapshot, this.subject.target);
    if (!first || !this.hasActed || this.hasNoticedBlock) return;
    this.hasNoticedBlock = true;
    this.notice(
      snapshot,
      'blocked',
      sentence(first) + (others.length > 0 ? ` And ${counted(others.length, 'more blocker')}.` : ''),
    );
  }

  async settle(): Promise<void> {
    await Promise.all(this.notices);
  }

  private tell(progress: Omit<Progress, 'at' | 'subject'>): void {
    say(this.ports, { ...progress, subject: this.subject.target });
    this.accountant?.did(progress.kind);
  }

  private notice(snapshot: Snapshot, kind: ProgressKind, message: string): void {
    const { node } = snapshot;
    const reason = NOTICES[kind];
    if (!reason || !mayWrite(snapshot) || (kind === 'released' && !node?.record)) return;
    for (const object of [node, machineOf(snapshot)]) {
      // An Event is a courtesy, and no reason to fail a drain.
      if (object)
        this.notices.push(
          postNotice(this.ports.kube, object, { reason, message, isWarning: kind === 'blocked' }).catch(() => {}),
        );
    }
  }
}
