import { afterAll, expect, it } from 'vitest';
import { differingLists } from '../../bench/generated/compare.js';
import { GeneratedCluster } from '../../bench/generated/index.js';

// The benchmark's figures for 5,000 nodes are only as good as the server that they are measured on.
const cluster = await GeneratedCluster.start({ nodes: 30, isGuarded: true });
afterAll(() => cluster.stop());
await cluster.copyToRealServer();

const [first] = cluster.population.hosts;
const servers = [cluster.api, cluster.plane.apiAs('admin')];

it('pages and selects as the real API server does, and the comparison can tell when it does not', async () => {
  expect((await differingLists(cluster)).differing).toEqual([]);
  await cluster.api.patch('nodes', first.name, { spec: { unschedulable: true } });
  expect((await differingLists(cluster)).differing).toEqual([expect.stringContaining('unschedulable')]);
});

it('refuses a patch with an old version or the wrong UID, as the real one does', async () => {
  const { name } = cluster.population.hosts[1];
  const statuses = await Promise.all(
    servers.map(async (api) => {
      const { resourceVersion } = (await api.get('nodes', name)).metadata;
      const patch = async (metadata) =>
        (await api.send('PATCH', `/api/v1/nodes/${name}`, { metadata }, 'application/merge-patch+json')).status;
      return [
        await patch({ resourceVersion, annotations: { a: '1' } }),
        await patch({ resourceVersion, annotations: { a: '2' } }),
        await patch({ uid: 'other' }),
      ];
    }),
  );
  expect(statuses).toEqual([
    [200, 409, 422],
    [200, 409, 422],
  ]);
});
