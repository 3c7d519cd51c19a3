import { once } from 'node:events';
import pLimit from 'p-limit';
import { Api, ignoring } from '../sandbox/api/client.js';
import type { Budget, Pod } from '../sandbox/api/objects.js';

// The least that any drain must do, with none of its care. It runs in a process of its own, which `limit.ts` starts.

export interface Order {
  readonly access: ConstructorParameters<typeof Api>[0];
  readonly nodes: readonly string[];
}

const AT_ONCE = 32;
const [{ access, nodes }] = (await once(process, 'message')) as [Order];
const api = new Api(access, AT_ONCE);
const { signal } = new AbortController();
const fieldSelector = nodes.length === 1 ? `spec.nodeName=${nodes[0]}` : '';

type Listed<T> = { metadata: { resourceVersion: string }; items: T[] };

/** Evicts one pod whenever the budget's latest version has room. */
async function evictInTurn(pods: readonly Pod[], budgets: Listed<Budget>): Promise<void> {
  let [latest] = budgets.items;
  let wake = (): void => {};
  void api.watch('poddisruptionbudgets', { ...budgets.metadata, signal }, ({ object }) => {
    latest = object;
    wake();
  });
  for (const pod of pods) {
    for (let isEvicted = false; !isEvicted; ) {
      while (!latest?.status?.disruptionsAllowed) await new Promise<void>((resolve) => (wake = resolve));
      latest = undefined;
      isEvicted = (await api.evict(pod).then(() => true, ignoring(429))) === true;
    }
  }
}

async function drain(): Promise<void> {
  const [listed, budgets] = await Promise.all([
    api.request<Listed<Pod>>('GET', `/api/v1/pods?${new URLSearchParams({ fieldSelector })}`),
    api.request<Listed<Budget>>('GET', '/apis/policy/v1/poddisruptionbudgets'),
    ...nodes.map((node) => api.patch('nodes', node, { spec: { unschedulable: true } })),
  ]);
  const pods = listed.items.filter(({ spec }) => nodes.includes(spec?.nodeName ?? ''));
  const left = new Set(pods.map(({ metadata }) => metadata.uid));
  const gone = new Promise<void>((resolve, reject) => {
    api
      .watch('pods', { ...listed.metadata, fieldSelector, signal }, ({ type, object }) => {
        if (type === 'DELETED' && left.delete(object.metadata.uid) && left.size === 0) resolve();
      })
      .catch(reject);
  });
  await (budgets.items.length > 0 ? evictInTurn(pods, budgets) : pLimit(AT_ONCE).map(pods, (pod) => api.evict(pod)));
  await gone;
}

await Promise.all(Array.from({ length: AT_ONCE }, () => api.request('GET', '/version')));
process.send?.('connected');
await once(process, 'message');
await drain();
process.send?.('drained');
