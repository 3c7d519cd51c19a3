import { jsonOrNothing } from '../input/document.js';
import { unless } from '../kubernetes/answer.js';
import { type Kube, MERGE_PATCH } from '../kubernetes/client.js';
import { pathOf } from '../kubernetes/paths.js';
import { accountSchema } from '../model/account.js';
import { HISTORY, MANAGED_BY } from '../names.js';
import type { StoredPart } from './pure/merge.js';
import type { HistoryChange } from './pure/storing.js';

const PATH = pathOf('configmaps', HISTORY);
/** Asks for only the metadata in the answer to a write, which would otherwise hold the whole history. */
const METADATA_ONLY = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json';

export async function readHistory(kube: Kube): Promise<StoredPart[]> {
  const wire = await kube.find<{ data?: Record<string, string> }>(PATH);
  return Object.entries(wire?.data ?? {}).map(([key, text]) => ({
    key,
    bytes: key.length + Buffer.byteLength(text),
    account: accountSchema.safeParse(jsonOrNothing(text)).data,
  }));
}

/** Each runner has a key of its own, so no write needs a precondition. */
export async function writeHistory(kube: Kube, { put, forget }: HistoryChange): Promise<void> {
  const own = Object.fromEntries([...put].map(([key, account]) => [key, JSON.stringify(account)]));
  const data = { ...Object.fromEntries(forget.map((other) => [other, null])), ...own };
  const patch = (): Promise<unknown> =>
    kube.request({ method: 'PATCH', path: PATH, body: { data }, contentType: MERGE_PATCH, accept: METADATA_ONLY });
  if (await patch().catch(unless(404))) return;
  const manifest = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { ...HISTORY, labels: MANAGED_BY }, data: own };
  if (!(await kube.create(pathOf('configmaps', { namespace: HISTORY.namespace }), manifest).catch(unless(409))))
    await patch();
}
