import { unless } from '../kubernetes/answer.js';
import { readRolls } from '../kubernetes/rolls.js';
import type { RollStatus } from '../model/roll.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { explainAll } from '../text/blockers.js';
import { allInOrder } from '../wait.js';
import { Lookout } from './lookout.js';
import { decideRoll } from './pure/index.js';
import { statusOfRoll } from './pure/progress.js';

const IDLE = {
  mayBegin: true,
  drains: new Map(),
  treatments: new Map(),
  replies: new Map(),
  released: new Set<string>(),
  unmarkable: new Set<string>(),
};

/** Each unfinished roll, with what its next decision would wait for. Like `status` itself, this does not ask AWS. */
export async function listRolls(ports: Ports, observer: Observer): Promise<RollStatus[]> {
  const rolls = await readRolls(ports.kube).catch(unless(403));
  const all = [...(rolls?.byKey.keys() ?? [])].map(async (key) => {
    const lookout = new Lookout(ports, observer, key);
    await lookout.look({ follows: false });
    const { actions } = decideRoll(await lookout.scene(IDLE, { follows: false }));
    await allInOrder(
      actions.map(
        (action) =>
          action.kind === 'ask' &&
          ['wanted', 'drivers'].includes(action.question) &&
          lookout.questions.ask(action.question, action.turn, action.node),
      ),
    );
    const scene = await lookout.scene(IDLE, { follows: false });
    const { steps, blockers } = decideRoll(scene);
    // To a bystander, a command that runs looks claimed.
    const explained = [...blockers].flatMap(([name, own]) =>
      explainAll(
        own.filter(({ kind }) => kind !== 'roll-claimed'),
        scene.cluster,
        name,
      ),
    );
    return scene.roll ? [statusOfRoll(key, scene.roll, { steps, blockers: explained }, scene.cluster)] : [];
  });
  return (await allInOrder(all)).flat();
}
