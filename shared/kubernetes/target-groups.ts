import { allInOrder } from '../wait.js';
import { unless } from './answer.js';
import type { Kube } from './client.js';
import { pathUnder } from './paths.js';
import type { WireObject } from './wire.js';

/** The AWS Load Balancer Controller's, and EKS Auto Mode's. */
const APIS = ['/apis/elbv2.k8s.aws/v1beta1', '/apis/eks.amazonaws.com/v1'];

interface WireBinding extends WireObject {
  readonly spec?: { readonly targetGroupARN?: string; readonly iamRoleArnToAssume?: string };
}

export interface Binding {
  /** `namespace/name`. */
  readonly key: string;
  readonly arn: string;
}

function readBinding({ metadata, spec }: WireBinding): Binding | undefined {
  const arn = spec?.iamRoleArnToAssume ? undefined : spec?.targetGroupARN;
  return arn ? { key: `${metadata?.namespace}/${metadata?.name}`, arn } : undefined;
}

/** The TargetGroupBindings, less those whose group is reached in another account. */
export async function listBindings(kube: Kube): Promise<Binding[]> {
  const listIn = async (api: string): Promise<readonly Binding[]> => {
    // A list that has not been granted gets 403 even if the cluster lacks the kind. Anybody may ask whether it has it.
    if (!(await kube.find(api))) return [];
    return (await kube.list(pathUnder(api, 'targetgroupbindings', {}), readBinding).catch(unless(404)))?.items ?? [];
  };
  return (await allInOrder(APIS.map(listIn))).flat();
}
