import { isDeepStrictEqual } from 'node:util';
import type { Webhook } from '../admission/webhooks.js';
import type { LifecycleHook, Machine } from '../api/objects.js';

/** The Machine API's webhook judges the whole Machine at any update, even of an annotation. */
export const MACHINE_WEBHOOK: Webhook = {
  name: 'validation.machine.machine.openshift.io',
  on: 'machine updates',
  judge({ object, oldObject }) {
    const [after, before] = [object, oldObject] as unknown as [Machine, Machine];
    const hooksOf = ({ spec }: Machine): LifecycleHook[] => Object.values(spec.lifecycleHooks ?? {}).flat();
    const isNew = (hook: LifecycleHook): boolean => !hooksOf(before).some((old) => isDeepStrictEqual(old, hook));
    if (before.metadata.deletionTimestamp && hooksOf(after).some(isNew))
      return { code: 403, message: 'spec.lifecycleHooks: Forbidden: no hook can be added to a deleting machine' };
    return after.spec.providerSpec?.value?.instanceType
      ? 'allow'
      : { code: 403, message: 'providerSpec.instanceType: Required value' };
  },
};
