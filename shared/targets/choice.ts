import { parseSelector } from '../config/selector.js';
import { selects } from '../decide/facts/selectors.js';
import { instanceOf, type Subject } from '../decide/facts/subject.js';
import { isStaleTwin, liveTwinOf, twinsOf } from '../decide/facts/twins.js';
import { BadInput } from '../errors.js';
import { suggestion } from '../input/suggest.js';
import { parseProviderId } from '../model/instance.js';
import { quoted } from '../printable.js';

/** Nodes as a person names them: one by one, or by a label selector. */
export interface Choice {
  readonly targets: readonly string[];
  readonly selector?: string;
  /** An instance that has two Nodes is taken to mean its live one, or with this, both. */
  readonly withStaleTwins?: boolean;
}

/**
 * Finds the chosen nodes. A selector that matches none is an error, so that a typing mistake does not look like
 * finished work.
 */
export function choose(choice: Choice, subjects: readonly Subject[]): Subject[] {
  const nodes = subjects.flatMap(({ node }) => node ?? []);
  const byNode = new Map(subjects.map((subject) => [subject.node, subject]));
  const withTwins = (subject: Subject): Subject[] => {
    const { node } = subject;
    const own = node && (choice.withStaleTwins ? [node, ...twinsOf(node, nodes)] : [liveTwinOf(node, nodes)]);
    return own?.flatMap((each) => byNode.get(each) ?? []) ?? [subject];
  };
  return [...new Set(matching(choice, subjects).flatMap(withTwins))];
}

function matching({ targets, selector }: Choice, subjects: readonly Subject[]): Subject[] {
  if (selector === undefined) return resolveTargets(targets, subjects);
  const wanted = parseSelector(selector);
  const matches = subjects.filter(({ node }) => node && selects(wanted, node.labels));
  if (matches.length === 0) throw new BadInput(`No node matches the selector ${quoted(selector)}.`);
  return matches;
}

/** Rejects a choice that can be seen to be wrong without reading the cluster. */
export function checkChoice(command: string, { targets, selector }: Choice, { isNeeded }: { isNeeded: boolean }): void {
  if (selector === undefined) {
    if (isNeeded && targets.length === 0) throw new BadInput(`${command} needs a target or a selector.`);
    return;
  }
  if (targets.length > 0) throw new BadInput(`${command} takes either targets or a selector, not both.`);
  parseSelector(selector);
}

export function isChosen({ targets, selector }: Choice): boolean {
  return targets.length > 0 || selector !== undefined;
}

/** Names every target that is unknown or ambiguous in one error. Targets that mean the same node count once. */
export function resolveTargets(targets: readonly string[], subjects: readonly Subject[]): Subject[] {
  const problems: string[] = [];
  const found = new Set<Subject>();
  for (const target of targets) {
    const [match, ...others] = withoutStaleTwins(subjects.filter(matcher(target.trim())));
    if (!match) problems.push(unknown(target, subjects));
    else if (others.length > 0) problems.push(ambiguous(target, [match, ...others]));
    else found.add(match);
  }
  if (problems.length > 0) throw new BadInput(problems.join('\n'));
  return [...found];
}

/** If an instance has registered under two names, keeps only the Node whose kubelet is alive. */
function withoutStaleTwins(matches: readonly Subject[]): Subject[] {
  const nodes = matches.flatMap(({ node }) => node ?? []);
  return matches.filter(({ node }) => !node || !isStaleTwin(node, nodes));
}

const NODE_PREFIX = /^(?:nodes?|no)\//i;
const MACHINE_PREFIX =
  /^(?:machines?(?:\.machine\.openshift\.io|\.cluster\.x-k8s\.io)?|nodeclaims?(?:\.karpenter\.sh)?)\//i;

export function withoutNodePrefix(target: string): string {
  return target.replace(NODE_PREFIX, '');
}

function matcher(target: string): (subject: Subject) => boolean {
  return (subject) =>
    isCalled(target, { node: subject.node?.name, machine: subject.machine?.name, instanceId: instanceOf(subject) });
}

export function isCalled(
  target: string,
  { node, machine, instanceId }: { node?: string; machine?: string; instanceId?: string },
): boolean {
  if (NODE_PREFIX.test(target)) return node === target.replace(NODE_PREFIX, '');
  if (MACHINE_PREFIX.test(target)) return machine === target.replace(MACHINE_PREFIX, '');
  return (
    node === target ||
    machine === target ||
    (instanceId !== undefined && parseProviderId(target).instanceId === instanceId)
  );
}

function unknown(target: string, subjects: readonly Subject[]): string {
  const names = subjects.flatMap((each) => [each.node?.name, each.machine?.name, instanceOf(each)]);
  const bare = target.replace(NODE_PREFIX, '').replace(MACHINE_PREFIX, '');
  const known = names.filter((name) => name !== undefined);
  const whole = bare === '' ? undefined : known.find((name) => name.startsWith(`${bare}.`));
  const hint = whole ? ` Did you mean "${whole}"?` : suggestion(bare, known);
  return `No node, Machine or instance of this cluster is called ${quoted(target)}.${hint}`;
}

function ambiguous(target: string, matches: readonly Subject[]): string {
  const candidates = matches.map(({ node, machine }) =>
    node && machine?.name !== target ? `node/${node.name}` : `machine/${machine?.name}`,
  );
  return `${quoted(target)} could mean ${candidates.join(' or ')}. Give one of those.`;
}
