import { unless } from './answer.js';
import type { Kube } from './client.js';
import { pathOf } from './paths.js';

interface WireBinding {
  readonly spec?: { readonly targetGroupARN?: string; readonly iamRoleArnToAssume?: string };
}

/** The target groups of the AWS Load Balancer Controller, less those that it reaches in another account. */
export async function listBoundTargetGroups(kube: Kube): Promise<string[]> {
  const arnOf = ({ spec }: WireBinding): string | undefined =>
    spec?.iamRoleArnToAssume ? undefined : spec?.targetGroupARN || undefined;
  return (await kube.list(pathOf('targetgroupbindings'), arnOf).catch(unless(404)))?.items ?? [];
}
