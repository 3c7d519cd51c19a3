import { CLUSTER_TAG_PREFIX } from '../names.js';

/** The clusters that the tags of an instance or a group name. */
export function clustersIn(tags: readonly { Key?: string; Value?: string }[]): string[] {
  const names = tags.flatMap(({ Key = '', Value = '' }) => {
    if (Key.startsWith(CLUSTER_TAG_PREFIX)) return [Key.slice(CLUSTER_TAG_PREFIX.length)];
    return ['aws:eks:cluster-name', 'eks:cluster-name'].includes(Key) ? [Value] : [];
  });
  return [...new Set(names)];
}
