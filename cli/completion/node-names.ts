import { Kube } from '../../shared/kubernetes/client.js';
import { connectByKubeconfig } from '../../shared/kubernetes/kubeconfig/connect.js';
import type { KubeconfigChoice } from '../../shared/kubernetes/kubeconfig/load.js';
import { pathOf } from '../../shared/kubernetes/paths.js';
import { Transport } from '../../shared/kubernetes/transport.js';
import type { WireObject } from '../../shared/kubernetes/wire.js';
import { abortAfter, within } from '../../shared/wait.js';

export async function listNodeNames(choice: KubeconfigChoice, patience: number): Promise<string[]> {
  const kube = new Kube(new Transport(() => connectByKubeconfig(choice)), abortAfter(patience));
  const listing = kube.list(pathOf('nodes'), (wire: WireObject) => wire.metadata?.name, { metadataOnly: true });
  // A kubeconfig's exec plugin ignores the abort signal while it waits for a login, so this has its own time limit.
  return (await within(patience, listing))?.items ?? [];
}
