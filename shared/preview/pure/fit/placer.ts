import { toleratesCordon } from '../../../decide/facts/returning-pods.js';
import type { Node, Pod } from '../../../model/cluster.js';
import type { Misfit, Refuge } from '../../../model/placement.js';
import { type Census, remembered } from './census.js';
import { Layout } from './layout.js';
import { podAffinity, podAntiAffinity } from './rules/affinity.js';
import { inService, nodeSelection, nodeTaints } from './rules/nodes.js';
import { hostPorts, nodeResources } from './rules/room.js';
import type { Rule } from './rules/rule.js';
import { topologySpread } from './rules/spread.js';
import { volumeInUse, volumeLimits, volumeReach, volumesUsedBy } from './rules/volumes.js';

const RULES: readonly (readonly [Misfit, Rule])[] = [
  ['no node', inService],
  ['selector', nodeSelection],
  ['taints', nodeTaints],
  ['volume zone', volumeReach],
  ['host port', hostPorts],
  ['requests', nodeResources],
  ['volume in use', volumeInUse],
  ['volume limit', volumeLimits],
  ['spread', topologySpread],
  ['affinity', podAffinity],
  ['anti-affinity', podAntiAffinity],
];
const positionOf = (misfit: Misfit): number => RULES.findIndex(([name]) => name === misfit);
/** The rules before this one give the same answer all through a drain, for a node that stays. */
const FIRST_CHANGING = positionOf('host port');
/** A node that stays only fills up, so if a rule before this one rules it out now, it will all through a drain. */
const FIRST_UNCACHED = positionOf('volume in use');
/** The first rule is the only one that minds a cordon. */
const PAST_CORDON = 1;

type Test = (node: Node) => boolean;

function testsFor(pod: Pod, layout: Layout, from = 0, to = RULES.length): (Test | undefined)[] {
  return RULES.slice(from, to).map(([, rule]) => rule(pod, layout));
}

/** The last tests go first, because the rules about other pods are the quickest to turn a whole zone down. */
function allOf(tests: readonly (Test | undefined)[]): Test {
  const given = tests.filter((test) => test !== undefined).reverse();
  return (node) => given.every((test) => test(node));
}

/** What is known so far of where one sort of pod could go, in the cluster as it is. */
interface Shortlist {
  readonly tests: readonly (Test | undefined)[];
  /** How many nodes have been tried. */
  tried: number;
  readonly open: Node[];
  /** For each rule, enough of the nodes that it has ruled out that one of them must stay. */
  readonly ruledOut: Node[][];
}

/**
 * Finds nodes for a pod. Pods that ask for the same share one search of the nodes, or `check` would try every pod of a
 * full cluster on every node.
 */
export class Placer {
  private readonly shortlists = new Map<string, Shortlist>();
  private readonly untouched: Layout;

  constructor(private readonly census: Census) {
    this.untouched = new Layout(census, new Set());
  }

  accepts(pod: Pod, layout: Layout, from = 0): Test {
    return allOf(testsFor(pod, layout, from));
  }

  /** Up to `most` nodes that would take the pod now. */
  nodesFor(pod: Pod, layout: Layout, most: number): Node[] {
    const unlisted = [...layout.newNodes, ...(toleratesCordon(pod) ? layout.leaving : [])];
    const found = unlisted.length > 0 ? unlisted.filter(this.accepts(pod, layout)) : [];
    const shortlist = this.shortlistOf(pod, layout);
    const accepts = this.accepts(pod, layout, FIRST_CHANGING);
    for (let at = 0; found.length < most; at++) {
      const node = shortlist.open[at] ?? this.extend(shortlist, layout);
      if (!node) break;
      if (accepts(node) && !layout.leaving.has(node)) found.push(node);
    }
    return found;
  }

  /** For a pod that `nodesFor` has found no node for, the last rule that any node has come to. */
  whyNone(pod: Pod, layout: Layout): Misfit {
    const { open, ruledOut } = this.shortlistOf(pod, layout);
    const stays = (node: Node): boolean => !layout.leaving.has(node);
    const tests = testsFor(pod, layout, FIRST_CHANGING);
    const stopsAll = (_: unknown, last: number): boolean => {
      const passes = allOf(tests.slice(0, last + 1));
      return !open.some((node) => passes(node) && stays(node));
    };
    const furthest = Math.max(
      ruledOut.findLastIndex((nodes) => nodes.some(stays)),
      open.some(stays) ? FIRST_CHANGING + tests.findIndex(stopsAll) : 0,
    );
    return RULES[furthest]?.[0] ?? 'no node';
  }

  /** Adds a node like the pod's own, if the pod would fit there. */
  newNodeFor(pod: Pod, layout: Layout): Node | undefined {
    const own = this.census.nodeOf(pod);
    const node = own && layout.addNodeLike(own);
    if (!node || this.accepts(pod, layout, PAST_CORDON)(node)) return node;
    layout.dropNode(node);
    return undefined;
  }

  refugeOf(pod: Pod, layout: Layout): Refuge {
    const [own, added] = [this.census.nodeOf(pod), this.newNodeFor(pod, layout)];
    if (!added) return own && this.accepts(pod, layout, PAST_CORDON)(own) ? 'this-node' : 'nowhere';
    layout.dropNode(added);
    return 'new-node';
  }

  private shortlistOf(pod: Pod, { leaving }: Layout): Shortlist {
    const { nodeSelector, nodeTerms, tolerations, requests, placement } = pod;
    const reach = volumesUsedBy(pod, this.census).map((volume) => volume.reach);
    const sort = [leaving.size, nodeSelector, nodeTerms, tolerations, requests, placement?.ports, reach];
    return remembered(this.shortlists, JSON.stringify(sort), () => ({
      tests: testsFor(pod, this.untouched, 0, FIRST_UNCACHED),
      tried: 0,
      open: [],
      ruledOut: Array.from({ length: FIRST_UNCACHED }, () => []),
    }));
  }

  /** Tries further nodes, up to the next one that is open. */
  private extend(shortlist: Shortlist, { leaving }: Layout): Node | undefined {
    for (const { nodes } = this.census; shortlist.tried < nodes.length; ) {
      const node = nodes[shortlist.tried++] as Node;
      const ruledOut = shortlist.ruledOut[shortlist.tests.findIndex((test) => test && !test(node))];
      if (!ruledOut) {
        shortlist.open.push(node);
        return node;
      }
      if (ruledOut.length <= leaving.size) ruledOut.push(node);
    }
    return undefined;
  }
}
