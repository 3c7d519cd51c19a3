import type { Keeper } from '../model/cluster.js';
import type { WireObject } from './wire.js';

/** Who would undo a change that a person makes to this object: its owner, or a tool that applies it from Git. */
export function keeperOf({ metadata = {} }: WireObject): Keeper | undefined {
  const { ownerReferences = [], labels = {}, annotations = {}, namespace } = metadata;
  const owner = ownerReferences.find(({ controller }) => controller) ?? ownerReferences[0];
  if (owner) {
    const kind = [owner.kind.toLowerCase(), ...owner.apiVersion.split('/').slice(0, -1)].join('.');
    return { name: `${owner.kind} ${owner.name}`, object: `${kind}/${namespace}/${owner.name}` };
  }
  if ('argocd.argoproj.io/tracking-id' in annotations) return { name: 'Argo CD' };
  return 'kustomize.toolkit.fluxcd.io/name' in labels ? { name: 'Flux' } : undefined;
}
