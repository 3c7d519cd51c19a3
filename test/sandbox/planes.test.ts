import { existsSync } from 'node:fs';
import { expect, it } from 'vitest';
import { collectionPath } from '../../sandbox/api/resources.js';
import { asKubelet } from '../support/kubelet.js';
import { sandboxForFile, trespass } from '../support/planes.js';
import { HAS_POLICIES, installAccount } from '../support/sandbox.js';

const statusOf = async ({ api }, kind) => (await api.send('GET', collectionPath(kind))).status;
const inventory = async ({ api }) => {
  const kinds = ['namespaces', 'nodes', 'pods', 'clusterroles', 'customresourcedefinitions'];
  return Promise.all(kinds.map(async (kind) => (await api.list(kind)).map(({ metadata }) => metadata.name)));
};

it('hands a control plane to the next file with nothing left of the last one', async () => {
  const fresh = await inventory(await sandboxForFile({}, 'plain'));
  const used = await sandboxForFile({ openshift: true, otherMachines: 'v1beta1' }, 'used');
  await installAccount(used);
  const node = await used.nodes.add();
  await used.add.pod({ name: 'db', on: node.name, claims: [await used.add.claim()] });
  await used.openshift.addMachine({ node });
  const file = used.plane.workspace.write('left-behind', '');
  expect((await trespass(used)).stderr.includes('drainward may')).toBe(HAS_POLICIES);

  const next = await sandboxForFile({ otherMachines: 'v1beta2' }, 'next');
  expect(next.plane).toBe(used.plane);
  const kinds = ['machines', 'cluster-api-v1beta1', 'cluster-api-v1beta2'];
  expect(await Promise.all(kinds.map((kind) => statusOf(next, kind)))).toEqual([404, 404, 200]);
  expect((await next.audit.read()).filter(({ resource }) => resource === 'pods')).toEqual([]);
  expect(existsSync(file)).toBe(false);

  // The new controllers work, and take a node of the same name for a new one.
  expect((await next.nodes.add()).name).toBe(node.name);
  await next.add.deployment({ name: 'web' });
  expect(next.view.podsOn(node.name)).toHaveLength(1);
  expect(next.view.attachments.all()).toEqual([]);
  expect(await inventory(await sandboxForFile({}, 'plain again'))).toEqual(fresh);
});

it('gives a kubelet its rights on its own Node, and on no other', async () => {
  const sandbox = await sandboxForFile({}, 'kubelet');
  const [own, other] = await sandbox.nodes.addMany(2);
  const asNode = (...args) => asKubelet(sandbox, own, args);
  expect((await asNode('annotate', 'node', own.name, 'a=b')).status).toBe(0);
  expect((await asNode('annotate', 'node', other.name, 'a=b')).stderr).toContain('forbidden');
  expect((await asNode('taint', 'node', own.name, 'a=b:NoSchedule')).stderr).toContain('not allowed to modify taints');
});
