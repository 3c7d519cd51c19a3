import { hasCondition, type Node } from '../../sandbox/api/objects.js';
import { type Collection, type Entry, type Fields, keyOf, positionOf, type Stored } from './store.js';

export const FIRST_VERSION = '1';

export interface ListRequest {
  readonly namespace?: string;
  readonly query: URLSearchParams;
  readonly accept: string;
  readonly version: string;
}

/** Knows `key`, `!key`, `key=value` and `key!=value`, and throws on anything else so that no query is misread. */
function requirements(selector: string | null): ((values: Fields) => boolean)[] {
  return (selector ? selector.split(',') : []).map((term) => {
    const [, not, key = '', operator, value] = /^(!?)([\w./-]+)(?:(!=|==?)([\w.-]*))?$/.exec(term) ?? [];
    if (!key) throw new Error(`The generated server does not know the selector ${term}`);
    if (!operator) return (values) => key in values !== Boolean(not);
    return (values) => (values[key] === value) === (operator !== '!=');
  });
}

export function objectOf(entry: Entry): Stored {
  const object = entry.make();
  object.metadata.resourceVersion ??= FIRST_VERSION;
  return object;
}

/** One page. Like the API server, it fills the page with matches, and counts what remains only if nothing is selected. */
export function listPage(from: Collection, { namespace, query, accept, version }: ListRequest): object {
  const [labels, fields] = [requirements(query.get('labelSelector')), requirements(query.get('fieldSelector'))];
  const name = /(?:^|,)metadata\.name=([^,]+)/.exec(query.get('fieldSelector') ?? '')?.[1];
  const isKey = name !== undefined && (namespace !== undefined || !from.entries[0]?.namespace);
  const prefix = isKey ? keyOf({ namespace, name }) : namespace ? `${namespace}/` : '';
  const end = positionOf(from, isKey ? `${prefix}\0` : `${prefix}\uffff`);
  const token = query.get('continue');
  const limit = Number(query.get('limit')) || Number.POSITIVE_INFINITY;
  const found: Entry[] = [];
  let at = positionOf(from, token ? atob(token) : prefix);
  for (; at < end && found.length < limit; at++) {
    const entry = from.entries[at] as Entry;
    const own = name === undefined ? (entry.fields ?? {}) : { ...entry.fields, 'metadata.name': entry.name };
    if (labels.every((holds) => holds(entry.labels)) && fields.every((holds) => holds(own))) found.push(entry);
  }
  const next = at < end ? from.entries[at] : undefined;
  const metadata = {
    resourceVersion: version,
    continue: next && btoa(keyOf(next)),
    remainingItemCount: next && labels.length + fields.length === 0 ? end - at : undefined,
  };
  const items = found.map(objectOf);
  if (accept.includes('as=Table'))
    return { kind: 'Table', apiVersion: 'meta.k8s.io/v1', metadata, ...tableOf(from, items) };
  if (!accept.includes('as=PartialObjectMetadataList'))
    return { kind: `${from.kind}List`, apiVersion: from.apiVersion, metadata, items };
  const partial = { kind: 'PartialObjectMetadata', apiVersion: 'meta.k8s.io/v1' };
  const parts = items.map((item) => ({ ...partial, metadata: item.metadata }));
  return { ...partial, kind: 'PartialObjectMetadataList', metadata, items: parts.length > 0 ? parts : null };
}

function tableOf({ kind }: Collection, items: readonly Stored[]): object {
  if (kind === 'Node') return nodeTable(items as unknown as Node[]);
  if (kind !== 'VolumeAttachment') throw new Error(`The generated server has no table for a ${kind}`);
  return {
    columnDefinitions: ['Name', 'Attacher', 'PV', 'Node', 'Attached', 'Age'].map((name) => ({ name })),
    rows: items.map(({ metadata, spec }) => {
      const { persistentVolumeName } = spec.source as Fields;
      return { cells: [metadata.name, spec.attacher, persistentVolumeName, spec.nodeName, true, '1y'], object: null };
    }),
  };
}

function nodeTable(nodes: readonly Node[]): object {
  const columns = 'Name Status Roles Age Version Internal-IP External-IP OS-Image Kernel-Version Container-Runtime';
  const cellsOf = (node: Node): unknown[] => {
    const { kubeletVersion, osImage, kernelVersion, containerRuntimeVersion } = node.status?.nodeInfo ?? {};
    const state =
      (hasCondition(node, 'Ready') ? 'Ready' : 'NotReady') + (node.spec?.unschedulable ? ',SchedulingDisabled' : '');
    const address = node.status?.addresses?.find(({ type }) => type === 'InternalIP')?.address;
    const versions = [osImage, kernelVersion, containerRuntimeVersion];
    return [node.metadata.name, state, 'worker', '1y', kubeletVersion, address, '<none>', ...versions];
  };
  return {
    columnDefinitions: columns.split(' ').map((name) => ({ name })),
    rows: nodes.map((node) => ({ cells: cellsOf(node), object: null })),
  };
}
