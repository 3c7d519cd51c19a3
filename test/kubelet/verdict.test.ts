import { expect, it } from 'vitest';
import { assertContained } from '../../sandbox/real-node/containment.js';
import { disagreements } from './verdict.js';

const scenario = { orders: [['sigterm', 'gone', 'unstaged']], ignored: ['killed'] };
const real = ['sigterm', 'ready', 'gone', 'killed', 'unstaged'];

it('lets events race that share no order', () => {
  expect(disagreements(scenario, { real, simulated: ['ready', 'sigterm', 'gone', 'unstaged'] })).toEqual([]);
});

it('names the kubelet whose order is wrong', () => {
  expect(disagreements(scenario, { real, simulated: ['sigterm', 'ready', 'unstaged', 'gone'] })).toEqual([
    'Expected: sigterm, gone, unstaged\nThe simulated kubelet: sigterm, unstaged, gone',
  ]);
});

it('names an event that only one kubelet has', () => {
  expect(disagreements(scenario, { real, simulated: ['sigterm', 'gone', 'unstaged'] })).toEqual([
    'Times that "ready" happened: 1 on the real kubelet, 0 on the simulated one',
  ]);
});

it('does not take two kubelets on which nothing happened to agree', () => {
  expect(disagreements(scenario, { real: [], simulated: [] })).toHaveLength(2);
});

it('refuses a real kubelet outside its namespaces', () => {
  expect(assertContained).toThrow();
});
