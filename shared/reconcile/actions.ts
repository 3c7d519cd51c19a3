import { isHook } from '../decide/facts/causes.js';
import { retryAfterOf } from '../errors.js';
import type { Action, BackgroundAction, MachineAction, PodAction, Snapshot } from '../model/decision.js';
import { isQuestion } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import { takePlace } from './places.js';
import type { Work } from './work.js';

type Step = Exclude<Action, BackgroundAction>;
type Handler<Given, Result> = (action: Given, work: Work, snapshot: Snapshot) => Result;

/** A kind of action without a handler does not compile. */
type Handlers<All extends Action, Result> = { readonly [Kind in All['kind']]: Handler<All & { kind: Kind }, Result> };

const sendToPod: Handler<PodAction, void> = (action, { evictor }, { contents }) =>
  evictor.send(action, contents?.budgets ?? []);

const BACKGROUND: Handlers<BackgroundAction, void> = {
  evict: sendToPod,
  delete: sendToPod,
  detach: (action, { surger }) => surger.send(action),
  'put-back': (action, { surger }) => surger.send(action),
  'check-balancers': (_, { balancers }) => balancers.ask(),
};

const writeToMachine: Handler<MachineAction, Promise<void>> = (action, { machine }, snapshot) =>
  machine.write(action, snapshot);

const STEPS: Handlers<Step, Promise<void>> = {
  'read-claims': ({ claims }, { answers }) => answers.readClaims(claims),
  'check-bindings': (_, { answers }) => answers.checkBindings(),
  'ask-for-roll': (action, { replacement }) => replacement.ask(action),
  'check-instance': (_, { instance }, snapshot) => instance.check(snapshot),
  'update-node': (action, { writer }, snapshot) => writer.write(action, snapshot),
  'clear-mounts': ({ node }, { writer }, snapshot) => writer.clearMounts(node, snapshot),
  'delete-node': ({ node }, { writer }, snapshot) => writer.delete(node, snapshot),
  'recreate-node': (_, { lost }) => lost.recreate(),
  'add-node-finalizer': (action, { machine }) => machine.writeFinalizer(action),
  'remove-node-finalizer': (action, { machine }) => machine.writeFinalizer(action),
  'update-machine': writeToMachine,
  'add-hook': writeToMachine,
  'remove-hook': writeToMachine,
  'remove-finalizer': writeToMachine,
  'complete-hook': ({ group }, work, snapshot) => work.completeHook(group, snapshot),
  async stop({ instanceId }, { instance, reporter }, snapshot) {
    if (await instance.stop(instanceId))
      reporter.did(snapshot, 'stopped', `told EC2 to stop ${instanceId}, because its kubelet is silent`);
  },
  async terminate({ instanceId }, { instance, reporter }, snapshot) {
    await instance.terminate(instanceId);
    reporter.did(snapshot, 'terminated', `terminated ${instanceId}`);
  },
};

export function sendInBackground(action: BackgroundAction, work: Work, snapshot: Snapshot): void {
  (BACKGROUND[action.kind] as Handler<BackgroundAction, void>)(action, work, snapshot);
}

/** Claims a place first, if the action needs one. Without the place nothing is done, and the runner decides again. */
export async function perform(action: Step, work: Work, snapshot: Snapshot): Promise<void> {
  const { ports, observer, rereads } = work;
  try {
    const needsPlace = 'needsPlace' in action && action.needsPlace;
    if (needsPlace && !(snapshot.node && (await takePlace(ports, observer, snapshot.node)))) return;
    await (STEPS[action.kind] as Handler<Step, Promise<void>>)(action, work, snapshot);
  } catch (error) {
    rereads.noteFailedWrite(retryAfterOf(error));
    throw error;
  }
}

export function isUncordon(action: Action): boolean {
  return action.kind === 'update-node' && action.cordon === false;
}

/** Whether the action cannot be taken back, or tells somebody that the node is safe to take away. */
export function isFinal(action: Action): boolean {
  if (action.kind !== 'update-node') return !isQuestion(action);
  if (isUncordon(action)) return true;
  // Marking a hook's cause as drained is not final, because the hook has been completed by then.
  const drained = (causes: readonly Cause[] = []): number =>
    causes.filter((cause) => cause.state === 'drained' && !isHook(cause)).length;
  return drained(action.record?.causes) > drained(action.node.record?.causes);
}
