import { isDeepStrictEqual } from 'node:util';
import { liveMembers, missingOwner } from '../model/owner.js';
import { DAY } from '../time.js';
import type { OwnerApi } from './api.js';
import { BY_REPLICAS, machinesOf, memberFor, ownerPath, readReplicas, type WireOwner } from './replicas.js';

/** The policy `Oldest` gives a Machine a score that, from about this age, is rounded up to that of a marked one. */
const TIES_WITH_MARK = 360 * DAY;

interface WireMachineSet extends WireOwner {
  readonly spec?: { replicas?: number; deletePolicy?: string; template?: { spec?: { providerSpec?: object } } };
  readonly status?: { authoritativeAPI?: string };
}

/** Controllers of different releases write a field that is not set as null, as an empty value, or not at all. */
function withoutEmpties(json: string | undefined): unknown {
  const isEmpty = (value: unknown): boolean =>
    value === null || value === '' || (typeof value === 'object' && Object.keys(value).length === 0);
  return JSON.parse(json ?? 'null', (_, value) => (isEmpty(value) ? undefined : value));
}

/** OpenShift's MachineSet. It does not count a Machine that is being deleted. */
export const MACHINE_SET_OWNER: OwnerApi = {
  ...BY_REPLICAS,
  async read({ kube }, query) {
    const wire = await kube.find<WireMachineSet>(ownerPath(query.address));
    if (!wire) return missingOwner(query.address);
    const { spec, status: { authoritativeAPI = 'MachineAPI' } = {} } = wire;
    const wanted = withoutEmpties(JSON.stringify(spec?.template?.spec?.providerSpec));
    const members = machinesOf(query).map((machine) => {
      const isAncient = spec?.deletePolicy === 'Oldest' && kube.now() - machine.createdAt > TIES_WITH_MARK;
      const goesFirst = machine.deleteMark !== undefined || machine.hasFailed || isAncient;
      return {
        ...memberFor(machine),
        goesFirst: goesFirst && machine.deletedAt === undefined,
        isOutdated: !isDeepStrictEqual(withoutEmpties(machine.specKey), wanted),
      };
    });
    return {
      ...readReplicas(query.address, wire),
      members,
      counted: liveMembers({ members }).length,
      busy:
        authoritativeAPI === 'MachineAPI' ? undefined : `it is paused, as its authoritativeAPI is ${authoritativeAPI}`,
    };
  },
};
