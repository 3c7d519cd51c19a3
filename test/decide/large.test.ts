import fc from 'fast-check';
import { expect, it } from 'vitest';
import { parseConfig } from '../../shared/config/schema.js';
import { leavesNoNode } from '../../shared/decide/facts/nodes.js';
import { claimPlace, placeCount, withUnseenClaims } from '../../shared/decide/rules/places.js';
import { leanPodReader } from '../../shared/kubernetes/lean-pods.js';
import { readPod } from '../../shared/kubernetes/read-pod.js';
import { likelyNames, needsEveryNode } from '../../shared/observe/pure/nearby.js';
import { estimatorFor } from '../../shared/preview/pure/fit/index.js';
import { aCause, aNode, aPod, NOW } from '../support/builders.js';

// The short cuts for a large cluster must give the answers that the long way would.
const RUNS = { seed: 20_270_104, numRuns: 1000 };
const GPU = { key: 'gpu', effect: 'NoSchedule' };
const named = (build) => (list) => list.map((changes, index) => build(`n${index}`, changes));

const anyNodes = fc
  .array(
    fc.record({
      isCordoned: fc.boolean(),
      isReady: fc.boolean(),
      taints: fc.constantFrom([], [GPU]),
      labels: fc.constantFrom({}, { disk: 'fast' }),
      allocatable: fc.record({ pods: fc.nat(3), cpu: fc.nat(3) }),
    }),
    { minLength: 1, maxLength: 8 },
  )
  .map(named(aNode));

it('lets a sample of the Nodes decide only if a node truly stays in service', () => {
  const check = ([node, ...others], size) => {
    const isEnough = !needsEveryNode({ node, nodes: [node, ...others.slice(0, size)], config: parseConfig({}) });
    expect(isEnough && (leavesNoNode([node], [node, ...others]) || !node.isReady)).toBe(false);
  };
  fc.assert(fc.property(anyNodes, fc.nat(7), check), RUNS);
});

it('keeps the limit on voluntary drains when the other holders are out of view', () => {
  const check = (maxVoluntaryDrains, views) => {
    const config = parseConfig({ maxVoluntaryDrains });
    const nodes = Array.from({ length: 12 }, (_, index) =>
      aNode(`n${index}`, { record: { causes: [aCause('rebalance')] } }),
    );
    let places = [];
    for (const indexes of views) {
      const seen = [...new Set(indexes)].map((index) => nodes[index]);
      const snapshot = { now: NOW, config, nodes: seen, nodeCount: nodes.length, state: { places } };
      const claimed = claimPlace(seen[0], places, seen, snapshot);
      const next = (claimed && withUnseenClaims(claimed, snapshot)) ?? places;
      expect(next).toEqual(expect.arrayContaining(places));
      expect(next.length).toBeLessThanOrEqual(placeCount(config, nodes.length));
      places = next;
    }
  };
  const views = fc.array(fc.array(fc.nat(11), { minLength: 1, maxLength: 5 }), { maxLength: 20 });
  fc.assert(fc.property(fc.constantFrom(1, 3, '25%'), views, check), RUNS);
});

it('estimates the same for each node, whichever nodes it has estimated before', () => {
  const anyPods = fc
    .array(
      fc.record({
        requests: fc.record({ cpu: fc.nat(2) }),
        nodeSelector: fc.constantFrom({}, { disk: 'fast' }),
        tolerations: fc.constantFrom([], [{ operator: 'Exists' }]),
        claims: fc.constantFrom([], ['fast'], ['any']),
      }),
    )
    .map(named(aPod));
  const reach = [[{ matchExpressions: [{ key: 'disk', operator: 'Exists' }] }]];
  const storage = { volumesByClaim: new Map([['fast', { reach }]]), limits: new Map() };
  const check = (nodes, drawn) => {
    const pods = drawn.map((pod, index) => ({ ...pod, node: nodes[index % nodes.length].name }));
    const estimate = estimatorFor({ nodes, pods, storage });
    for (const node of nodes) {
      const moves = pods.filter((pod) => pod.node === node.name).map((pod) => ({ pod }));
      expect(estimate(moves)).toEqual(estimatorFor({ nodes, pods, storage })(moves));
    }
  };
  fc.assert(fc.property(anyNodes, anyPods, check), RUNS);
});

it('reads the same pods when it shares their equal fields', () => {
  const wires = ['a', 'b', 'a'].map((app, index) => ({ metadata: { name: `p${index}`, labels: { app } } }));
  const pods = wires.map(leanPodReader());
  expect(pods).toEqual(wires.map(readPod));
  expect(pods[2].labels).toBe(pods[0].labels);
});

it.each([
  ['i-a.us-east-2.compute.internal', ['ip-10-1-2-3.ec2.internal', 'i-new.us-east-2.compute.internal']],
  ['ip-10-0-0-1.example.com', ['ip-10-1-2-3.ec2.internal', 'ip-10-1-2-3.example.com']],
  ['worker-7', ['ip-10-1-2-3.ec2.internal']],
])('guesses the name of a Node among others like %s', (name, guesses) => {
  const instance = { id: 'i-new', privateDnsName: 'ip-10-1-2-3.ec2.internal' };
  expect(likelyNames(instance, [aNode(name, { instanceId: 'i-a' })])).toEqual(guesses);
});
