import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { machineRecord } from '../../shared/decide/machines/rungs.js';
import {
  CAUSE_KINDS,
  readMachineRecord,
  readNodeRecord,
  versionFor,
  writeMachineRecord,
  writeNodeRecord,
} from '../../shared/model/record.js';
import { preview } from '../../shared/preview/pure/preview.js';
import { decideUndo } from '../../shared/reconcile/pure/undo.js';
import { aCause, aMachine, aSnapshot } from '../support/builders.js';

const stored = (snapshot) => JSON.parse(writeNodeRecord(preview(snapshot).snapshot.node.record));

describe('a record from a newer drainward of the same version', () => {
  const written = JSON.parse(writeNodeRecord(aSnapshot().node.record));
  const text = JSON.stringify({
    ...written,
    later: { top: [1] },
    causes: [{ ...written.causes[0], later: 'cause' }],
    cordon: { ...written.cordon, later: 'cordon' },
  });
  const node = readNodeRecord(text, 'uid-a');

  it('keeps its unknown fields when the drain is asked for again, and ends', () => {
    expect(stored(aSnapshot({ node, incoming: [aCause('manual', { force: true })] }))).toMatchObject({
      later: { top: [1] },
      causes: [{ state: 'drained', force: true, later: 'cause' }],
      cordon: { later: 'cordon' },
    });
  });

  it('keeps them through undo, for as long as there is a record', () => {
    const { record } = node;
    const after = (kind) =>
      decideUndo(aSnapshot({ node: { record: { ...record, causes: [aCause(kind)] } } }).node, { forgets: false })
        .record;
    expect([after('spot'), after('manual')]).toMatchObject([{ later: { top: [1] } }, undefined]);
  });

  it('keeps them on a Machine', () => {
    const machine = aMachine(readMachineRecord('{"version":1,"uid":"uid-m","later":7}', 'uid-m'));
    expect(JSON.parse(writeMachineRecord(machineRecord(machine, { force: true })))).toMatchObject({
      later: 7,
      force: true,
    });
  });
});

it('gives version 1 only to the causes that version 1 could read', () => {
  const { causes } = JSON.parse(readFileSync(new URL('../fixtures/v1/node-record.json', import.meta.url), 'utf8'));
  expect(CAUSE_KINDS.filter((kind) => versionFor([aCause(kind)]) === 1).sort()).toEqual(
    causes.map(({ kind }) => kind).sort(),
  );
});
