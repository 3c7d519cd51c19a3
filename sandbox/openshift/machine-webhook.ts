import { isDeepStrictEqual } from 'node:util';
import type { Webhook } from '../admission/webhooks.js';
import type { LifecycleHook, Machine } from '../api/objects.js';

/** Upstream exempts only an update that takes the last finalizer from a deleting Machine, and changes nothing else. */
function onlyRemovesFinalizers(after: Machine, before: Machine): boolean {
  const rest = ({ metadata: { finalizers: _, managedFields: __, ...metadata }, spec }: Machine): object => ({
    metadata,
    spec,
  });
  return (
    before.metadata.deletionTimestamp !== undefined &&
    Boolean(before.metadata.finalizers?.length) &&
    !after.metadata.finalizers?.length &&
    isDeepStrictEqual(rest(after), rest(before))
  );
}

/** The Machine API's webhook judges the whole Machine at any update, even of an annotation. */
export function machineWebhook(retiredTypes: ReadonlySet<string>): Webhook {
  return {
    name: 'validation.machine.machine.openshift.io',
    on: 'machine updates',
    judge({ object, oldObject }) {
      const [after, before] = [object, oldObject] as unknown as [Machine, Machine];
      if (onlyRemovesFinalizers(after, before)) return 'allow';
      const hooksOf = ({ spec }: Machine): LifecycleHook[] => Object.values(spec.lifecycleHooks ?? {}).flat();
      const isNew = (hook: LifecycleHook): boolean => !hooksOf(before).some((old) => isDeepStrictEqual(old, hook));
      if (before.metadata.deletionTimestamp && hooksOf(after).some(isNew))
        return { code: 403, message: 'spec.lifecycleHooks: Forbidden: no hook can be added to a deleting machine' };
      const type = after.spec.providerSpec?.value?.instanceType;
      if (type && !retiredTypes.has(type)) return 'allow';
      return { code: 403, message: `providerSpec.instanceType: ${type ? 'Unsupported' : 'Required'} value` };
    },
  };
}
