import { createHash } from 'node:crypto';
import { claimsPowers, hasPowers, powersIn } from '../model/powers.js';
import type { NodeRecord } from '../model/record.js';

// A kubelet can write its Node's annotations, and so the record. It cannot write the label that holds the seal, which is
// a digest of the powers in the record. A cause whose powers the seal does not cover is marked `isUnsealed`.

/** The value of the label. A record with no powers needs none. */
export function sealOf(record: NodeRecord | undefined): string | undefined {
  const sealed = record?.causes.filter(hasPowers) ?? [];
  if (sealed.length === 0) return undefined;
  const text = JSON.stringify([record?.uid, ...sealed.map((cause) => [cause.state, powersIn(cause)])]);
  return createHash('sha256').update(text).digest('hex').slice(0, 60);
}

/** The mark is stored with the cause from then on, so that our own next write does not seal what a kubelet has written. */
export function checkedAgainst(seal: string | undefined, record: NodeRecord): NodeRecord {
  if (sealOf(record) === seal) return record;
  return {
    ...record,
    causes: record.causes.map((cause) => (claimsPowers(cause) ? { ...cause, isUnsealed: true } : cause)),
  };
}
