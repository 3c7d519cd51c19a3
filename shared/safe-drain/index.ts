import { refusalToDrain } from '../commands/drain.js';
import { parseSelector } from '../config/selector.js';
import { standingCordon } from '../decide/facts/nodes.js';
import { mayWrite } from '../decide/facts/pause.js';
import { selects } from '../decide/facts/selectors.js';
import { liveTwinOf } from '../decide/facts/twins.js';
import { BadInput, Failure, messageOf } from '../errors.js';
import { cordonPlainly } from '../kubernetes/nodes.js';
import type { Node } from '../model/cluster.js';
import type { Cordon } from '../model/record.js';
import type { Observer } from '../observe/observer.js';
import { quoted } from '../printable.js';
import { sentence } from '../text/blockers.js';
import { allInOrder, decidingAgain } from '../wait.js';
import { drainNode } from './node.js';
import { joinErrors } from './pure/lines.js';
import { causeOf, dryRunSuffix, type SafeDrain } from './request.js';

/** Does as kubectl drain does: it cordons every node, and then drains them one by one. Says whether all went well. */
export async function safeDrain(run: SafeDrain, observer: Observer): Promise<boolean> {
  const { request, ports } = run;
  const chosen = await chooseNodes(run, observer);
  const all = observer.nodes.items;
  const nodes = [...new Set(chosen.map((node) => liveTwinOf(node, all)))];
  const cause = causeOf(request, ports.kube.now());
  const refusals = nodes.flatMap((node) => refusalToDrain(observer, cause, node, nodes) ?? []);
  for (const { target, blockers } of refusals)
    run.err(`error: unable to drain node "${target}": ${blockers.map(sentence).join(' ')}`);
  if (refusals.length > 0) return false;

  const cordons = new Map<Node, Cordon>();
  for (const node of nodes) {
    const made = await cordon(run, observer, node).catch((error: unknown) => {
      run.err(`error: unable to cordon node "${node.name}": ${messageOf(error)}`);
    });
    if (made) cordons.set(node, made);
  }
  const drained = new Set<Node>();
  const failures: string[] = [];
  for (const [node, made] of cordons) {
    const errors = await drainNode(run, node, made).catch((error: unknown) => [messageOf(error)]);
    if (run.isInterrupted()) return false;
    failures.push(...errors);
    if (errors.length > 0) {
      run.err(`error: unable to drain node "${node.name}" due to error: ${joinErrors(errors)}, continuing command...`);
      continue;
    }
    drained.add(node);
    run.out(`node/${node.name} drained${dryRunSuffix(request)}`);
  }
  const pending = nodes.filter((node) => !drained.has(node));
  if (pending.length === 0) return true;
  for (const line of ['There are pending nodes to be drained:', ...pending.map(({ name }) => ` ${name}`), ...failures])
    run.err(line);
  return false;
}

async function chooseNodes(
  { request: { names, selector }, ports, err }: SafeDrain,
  observer: Observer,
): Promise<Node[]> {
  ports.kube.nodeNames = names;
  await observer.load({ withMachines: false });
  const all = observer.nodes.items;
  if (ports.kube.isHidden('nodes'))
    err('Warning: you may not list nodes, so nothing checks that another node can take the pods');
  if (selector !== undefined) {
    const wanted = parseSelector(selector);
    const matches = all.filter(({ labels }) => selects(wanted, labels));
    if (matches.length === 0) err(`Warning: no node matches the selector ${quoted(selector)}`);
    return matches;
  }
  return [...new Set(names)].map((name) => {
    const node = all.find((each) => each.name === name);
    if (!node) throw new NotFound(`nodes "${name}" not found`);
    return node;
  });
}

export class NotFound extends BadInput {}

/**
 * Cordons without a record. The record is written when the node's turn comes, or a deployed sweep would drain all the
 * nodes at once.
 */
async function cordon({ request, ports: { kube }, out }: SafeDrain, observer: Observer, chosen: Node): Promise<Cordon> {
  if (!chosen.isCordoned && request.dryRun !== 'client') {
    await decidingAgain(kube.signal, async (isRepeat) => {
      if (isRepeat) await allInOrder([observer.state.refresh(), observer.reread(chosen)]);
      const node = observer.nodes.get(chosen.uid);
      if (!node) throw new Failure('it has been deleted');
      if (!mayWrite(observer.snapshot({ node }))) throw new Failure('drainward has been paused');
      if (!node.isCordoned) await cordonPlainly(kube, node, { isDryRun: request.dryRun === 'server' });
    });
  }
  out(`node/${chosen.name} ${chosen.isCordoned ? 'already ' : ''}cordoned${dryRunSuffix(request)}`);
  return standingCordon(chosen) ?? { at: kube.now(), ours: !chosen.isCordoned, bootId: chosen.bootId };
}
