export const PODS_PER_NODE = 30;
export const DAEMONS_PER_NODE = 8;
/** Each node also has one database pod, with a volume. */
export const WEB_PODS_PER_NODE = PODS_PER_NODE - DAEMONS_PER_NODE - 1;
export const REPLICAS = 10;
export const NODES_PER_NAMESPACE = 10;
export const CREATED = '2025-01-01T00:00:00Z';

const hex = (value: number, length: number): string => value.toString(16).padStart(length, '0');

/** The same for the same kind and index, so that objects can refer to each other without being stored. */
export function uidOf(kind: number, index: number): string {
  return `${hex(scramble(index), 8)}-${hex(kind, 4)}-4000-8000-${hex(index, 12)}`;
}

/** Spreads neighbouring numbers far apart, and gives no two the same result. */
export function scramble(index: number): number {
  return Math.imul(index + 1, 0x9e3779b1) >>> 0;
}

/** Text that gzip cannot shorten, as with the digests and ids in real objects. */
export function digestOf(index: number): string {
  return Array.from({ length: 8 }, (_, part) => hex(scramble(scramble(index) + part), 8)).join('');
}

export interface Host {
  readonly index: number;
  readonly name: string;
  readonly address: string;
  readonly instanceId: string;
  readonly zone: string;
}

/** Named after its address, so that its name cannot be told from its instance's id. */
export function hostOf(index: number): Host {
  const address = `10.0.${Math.floor(index / 200)}.${10 + (index % 200)}`;
  return {
    index,
    address,
    name: `ip-${address.replaceAll('.', '-')}.ec2.internal`,
    instanceId: `i-0${hex(scramble(index), 8)}${hex(index, 8)}`,
    zone: `us-east-1${'abc'[index % 3]}`,
  };
}

/** The record of who wrote which field, which is most of a real object's metadata. */
export function managedFields(manager: string, fieldCount: number): object {
  const fields = Array.from({ length: fieldCount }, (_, index) => [`f:field${index}`, { '.': {}, 'f:value': {} }]);
  return {
    manager,
    operation: 'Update',
    apiVersion: 'v1',
    time: CREATED,
    fieldsType: 'FieldsV1',
    fieldsV1: { 'f:spec': Object.fromEntries(fields) },
  };
}
