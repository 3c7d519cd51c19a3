import { machineObject } from '../decide/facts/machine-kinds.js';
import { isTransient, messageOf } from '../errors.js';
import { ApiFailure } from '../kubernetes/answer.js';
import { setNodeFinalizer } from '../kubernetes/nodes.js';
import { findLeftBehind } from '../machines/aws-machines.js';
import { isValidationRefusal, patchMachine } from '../machines/write.js';
import type { FinalizerAction, MachineAction, Snapshot } from '../model/decision.js';
import type { ProgressKind } from '../model/progress.js';
import type { Observer } from '../observe/observer.js';
import { type Ports, say } from '../observe/ports.js';
import { SECOND } from '../time.js';
import type { ProgressReporter } from './progress-reporter.js';

/** Says whether the write was made. If the Machine had changed, it is read again, for the caller to decide afresh. */
export async function writeMachine({ kube }: Ports, observer: Observer, action: MachineAction): Promise<boolean> {
  const machine = await patchMachine(kube, action);
  if (machine) observer.machines.put(machine);
  else await observer.machines.refresh();
  return machine !== undefined;
}

/** Does the same for a Node's finalizers. Removing the last one makes a deleted Node disappear, so it is read again. */
export async function writeFinalizer({ kube }: Ports, observer: Observer, action: FinalizerAction): Promise<boolean> {
  const node = await setNodeFinalizer(kube, action);
  if (node && node.deletedAt === undefined) observer.nodes.put(node);
  else await observer.reread(action.node);
  return node !== undefined;
}

const REFUSAL_PAUSE = 15 * SECOND;

const DEEDS: Record<MachineAction['kind'], (object: string) => readonly [ProgressKind, string]> = {
  'update-machine': (object) => ['handed-over', `handed ${object} to its controller, past its drain`],
  'add-hook': (object) => ['guarded', `put drainward's pre-drain hook on ${object}`],
  'remove-hook': (object) => ['released', `removed drainward's pre-drain hook from ${object}`],
  'remove-finalizer': (object) => ['finalizer-removed', `removed the machine controller's finalizer from ${object}`],
};

/** Carries out one task's writes to its Machine and to its Node's finalizers, and remembers what was refused. */
export class MachineWriter {
  private refusal: Snapshot['machineRefusal'];
  private cannotHoldNode = false;
  private leftBehind: Snapshot['leftBehind'];

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    private readonly reporter: ProgressReporter,
  ) {}

  get learnt(): Pick<Snapshot, 'machineRefusal' | 'cannotHoldNode' | 'leftBehind'> {
    return { machineRefusal: this.refusal, cannotHoldNode: this.cannotHoldNode, leftBehind: this.leftBehind };
  }

  async write(action: MachineAction, snapshot: Snapshot): Promise<void> {
    try {
      if (!(await writeMachine(this.ports, this.observer, action))) return;
    } catch (error) {
      if (!(error instanceof ApiFailure && error.isFromAdmission)) throw error;
      const now = this.ports.kube.now();
      const isInvalid = isValidationRefusal(error.said) && action.kind !== 'remove-finalizer';
      this.refusal = {
        message: error.said,
        since: this.refusal?.since ?? now,
        retryAt: now + REFUSAL_PAUSE,
        isInvalid,
      };
      return;
    }
    this.refusal = undefined;

    const object = machineObject(action.machine);
    if (action.kind === 'update-machine' && action.machine.record?.handedOverAt !== undefined)
      return this.reporter.did(undefined, 'recorded', `brought the termination time of ${object} forward`);
    this.reporter.did(snapshot, ...DEEDS[action.kind](object));
    // The controller may delete the Node at once, and a hook that yields goes before anything is watched.
    if (action.kind === 'remove-hook' && snapshot.node) await this.observer.reread(snapshot.node);
    if (action.kind !== 'remove-finalizer') return;
    this.leftBehind = await findLeftBehind(this.ports.kube, action.machine);
    await this.observer.machines.refresh();
  }

  async writeFinalizer(action: FinalizerAction): Promise<void> {
    const object = `node/${action.node.name}`;
    const isHolding = action.kind === 'add-node-finalizer';
    try {
      if (!(await writeFinalizer(this.ports, this.observer, action))) return;
    } catch (error) {
      // Our finalizer only frees a volume sooner, so the deletion goes on without it. An older `install` does not allow
      // it.
      if (!isHolding || isTransient(error)) throw error;
      this.cannotHoldNode = true;
      return say(this.ports, {
        kind: 'warning',
        subject: action.node.name,
        text: `cannot keep ${object} for its volumes: ${messageOf(error)}`,
      });
    }
    const text = isHolding
      ? `keeping ${object} until its volumes are free`
      : `removed the finalizer ${action.finalizer} from ${object}`;
    this.reporter.did(undefined, 'recorded', text);
  }
}
