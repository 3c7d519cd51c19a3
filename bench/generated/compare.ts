import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import { gunzipSync } from 'node:zlib';
import type { GeneratedCluster } from './index.js';
import { hostOf } from './shape.js';
import type { Stored } from './store.js';

const METADATA = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';
const TABLE = 'application/json;as=Table;g=meta.k8s.io;v=v1';
const LIVE = 'status.phase!=Succeeded,status.phase!=Failed';
const NODE = hostOf(7).name;

/** Each sort of list that drainward asks a large cluster for. */
const LISTS: readonly (readonly [path: string, accept?: string])[] = [
  ['/api/v1/nodes?limit=20'],
  ['/api/v1/nodes?limit=250&fieldSelector=spec.unschedulable=true'],
  [`/api/v1/nodes?limit=250&fieldSelector=metadata.name=${NODE}`],
  ['/api/v1/nodes?limit=250&fieldSelector=metadata.name=ip-10'],
  ['/api/v1/pods?limit=250'],
  [`/api/v1/pods?limit=250&fieldSelector=spec.nodeName=${NODE}`],
  [`/api/v1/pods?limit=1&fieldSelector=spec.nodeName=,${LIVE}`, METADATA],
  [`/api/v1/pods?limit=100&fieldSelector=${LIVE}&labelSelector=pod-template-generation`, METADATA],
  ['/api/v1/pods?limit=100&labelSelector=!pod-template-hash,!controller-revision-hash', METADATA],
  ['/api/v1/namespaces/team-1/pods?limit=50'],
  ['/api/v1/namespaces/team-0/pods?limit=250&fieldSelector=metadata.name=db-0-1'],
  ['/apis/apps/v1/deployments?limit=250'],
  ['/apis/apps/v1/replicasets?limit=250'],
  ['/apis/policy/v1/namespaces/team-0/poddisruptionbudgets?limit=250'],
  ['/api/v1/persistentvolumeclaims?limit=250'],
  ['/api/v1/persistentvolumes?limit=250'],
  ['/apis/storage.k8s.io/v1/volumeattachments?limit=25&includeObject=None', TABLE],
];

interface WirePage {
  readonly metadata: { continue?: string; remainingItemCount?: number };
  readonly items?: Partial<Stored>[];
  readonly rows?: { cells: unknown[] }[];
}

/** What must be the same about each page. Versions, tokens and the defaults that the real server fills in may differ. */
async function pagesOf({ plane }: GeneratedCluster, server: string, path: string, accept: string): Promise<object[]> {
  const headers = { accept, 'accept-encoding': 'gzip', authorization: `Bearer ${plane.tokens.admin}` };
  const pages: object[] = [];
  for (let token = ''; ; ) {
    const request = https.get(`${server}${path}&continue=${encodeURIComponent(token)}`, { headers, ca: plane.ca });
    const [response] = (await once(request, 'response')) as [IncomingMessage];
    const [body, isZipped] = [await buffer(response), response.headers['content-encoding'] === 'gzip'];
    const text = String(isZipped ? gunzipSync(body) : body);
    if (response.statusCode !== 200) throw new Error(`${server}${path} answered ${text}`);
    const { metadata, items, rows }: WirePage = JSON.parse(text);
    pages.push({
      remaining: metadata.remainingItemCount,
      // Near the threshold, the real server's defaults can tip a page over it.
      isZipped: text.length > 200_000 || text.length < 100_000 ? isZipped : undefined,
      objects: items?.map((item) => [item.metadata?.uid, item.metadata?.labels ?? {}, 'spec' in item]),
      // The last column is the age.
      rows: rows?.map(({ cells }) => cells.slice(0, -1)),
    });
    if (!metadata.continue) return pages;
    token = metadata.continue;
  }
}

/** The lists whose pages differ between the generated server and the real one, which must hold the same objects. */
export async function differingLists(cluster: GeneratedCluster): Promise<{ compared: number; differing: string[] }> {
  const differing: string[] = [];
  for (const [path, accept = 'application/json'] of LISTS) {
    const [generated, real] = await Promise.all(
      [cluster.server.url, cluster.plane.server].map((server) => pagesOf(cluster, server, path, accept)),
    );
    if (!isDeepStrictEqual(generated, real)) differing.push(path);
  }
  return { compared: LISTS.length, differing };
}
