import { rollMarksOf, rollOfMark } from '../decide/facts/nodes.js';
import { nameOf, type Subject } from '../decide/facts/subject.js';
import { unless } from '../kubernetes/answer.js';
import { setRollMarks } from '../kubernetes/nodes.js';
import { readRolls } from '../kubernetes/rolls.js';
import { markMachine } from '../machines/write.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { counted } from '../printable.js';
import { emptyReport, type GuardOptions, type GuardReport, mayGuard } from './report.js';

function rollOf({ node, machine }: Subject): string | undefined {
  return (node && rollMarksOf(node)?.key) ?? rollOfMark(machine?.shield) ?? rollOfMark(machine?.deleteMark);
}

/**
 * Takes a roll's marks off a Node and its Machine, and says whether there were any. While the roll is stored, only it knows
 * when the mark to be deleted first may go, because without that the Machine's owner could delete another.
 */
export async function removeRollMarks(
  { kube }: Ports,
  observer: Observer,
  subject: Subject,
  { isStray = false } = {},
): Promise<boolean> {
  const marks = ['shield', ...(isStray ? (['deleteMark'] as const) : [])] as const;
  for (let hasRemoved = false; ; hasRemoved = true) {
    const node = subject.node && observer.nodes.get(subject.node.uid);
    const machine = subject.machine && observer.machines.get(subject.machine.uid);
    const mark = marks.find((each) => rollOfMark(machine?.[each]));
    if (node && rollMarksOf(node)) {
      const written = await setRollMarks(kube, node, undefined);
      if (written) observer.nodes.put(written);
      else await observer.reread(node);
    } else if (machine && mark) {
      const written = await markMachine(kube, machine, mark, undefined);
      if (written) observer.machines.put(written);
      else await observer.machines.refresh();
    } else return hasRemoved;
  }
}

/** Removes the marks of rolls that are no longer stored, as when somebody has emptied their ConfigMap. */
export async function removeStrayRollMarks(
  ports: Ports,
  observer: Observer,
  options: GuardOptions,
): Promise<GuardReport> {
  const report = emptyReport();
  const marked = observer.subjects().filter((subject) => rollOf(subject) !== undefined);
  // A roll is stored before its marks are set, so it must be read after them.
  const rolls = marked.length > 0 && !options.isRemoving ? await readRolls(ports.kube).catch(unless(403)) : undefined;
  const stray = marked.filter(
    (subject) => options.isRemoving || (rolls && !Object.hasOwn(rolls.texts, rollOf(subject) ?? '')),
  );
  if (options.isDry && stray.length > 0)
    report.notes.push(`would remove a roll's marks from ${counted(stray.length, 'node')}`);
  for (const subject of stray.filter(({ node }) => mayGuard(observer.snapshot({ node }), options)))
    if (await removeRollMarks(ports, observer, subject, { isStray: true }))
      report.changes.push(`removed a roll's marks from ${nameOf(subject)}`);
  return report;
}
