import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { parseFlags } from '../../cli/safe-drain/flags.js';
import { parseClusters } from '../../shared/config/clusters.js';
import { loadSettings, readDocument } from '../../shared/config/load.js';
import { BadInput } from '../../shared/errors.js';
import { parseJson } from '../../shared/input/document.js';
import { readText } from '../../shared/input/file.js';
import { startCli } from '../support/cli.js';

const loadConfig = async (path, cluster = undefined) => (await loadSettings(path, { cluster })).config;
const folder = mkdtempSync(join(tmpdir(), 'drainward-files-'));
afterAll(() => rmSync(folder, { recursive: true }));
let count = 0;
function file(content) {
  const path = join(folder, `file-${++count}`);
  writeFileSync(path, content);
  return path;
}
const run = (args, input = undefined) =>
  startCli(args, { env: { HOME: folder, AWS_EC2_METADATA_DISABLED: 'true' }, input }).done;

it.each([
  ['a byte order mark', (text) => Buffer.from(`\ufeff${text}`)],
  ['CRLF', (text) => Buffer.from(text.replaceAll('\n', '\r\n'))],
  ['UTF-16 as PowerShell saves it', (text) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le')],
  ['big-endian UTF-16', (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
])('reads %s like clean text', async (_, encode) => {
  expect(parseJson(await readText(file(encode('{\n"city": "Zürich"\n}'))), '')).toEqual({ city: 'Zürich' });
  expect(await readDocument(file(encode('# Zürich\nmode: report\n')))).toEqual({ mode: 'report' });
});

it.each(['mode: report\n', '# careful\nmode: report\n', '{"mode": "report"}'])(
  'refuses %j in UTF-16 with no mark, and never takes it for the defaults',
  async (text) => {
    for (const bytes of [Buffer.from(text, 'utf16le'), Buffer.from(text, 'utf16le').swap16()])
      await expect(loadConfig(file(bytes))).rejects.toThrow(BadInput);
  },
);

describe('a configuration with nothing in it', () => {
  it.each(['', ' \r\n\n', '\ufeff', '# mode: report\n', '---\n', 'null'])('is refused: %j', async (text) => {
    const path = file(text);
    await expect(loadConfig(path)).rejects.toThrow(`Cannot use ${path}: it is empty`);
  });

  it('ends the command with status 2, from standard input too', async () => {
    const { status, stderr } = await run(['drain', 'a', '--config', '-'], '');
    expect([status, stderr]).toEqual([2, expect.stringContaining('standard input: it is empty')]);
  });

  it('can be asked for with {}', async () => {
    expect(await loadConfig(file('{}'))).toEqual(await loadConfig(undefined));
  });
});

describe('any letter case', () => {
  const keys = `mode: REPORT, rebalance: Drain, causes: {spot: Ignore}, machineKinds: [OpenShift, Cluster-API],
    fenceAfter: Never`;

  it('is taken for each value of a configuration, and names keep theirs', async () => {
    expect(await loadConfig(file(`{clusterName: Never, hookName: Report, ${keys}}`))).toMatchObject({
      clusterName: 'Never',
      hookName: 'Report',
      mode: 'report',
      rebalance: 'drain',
      causes: { spot: 'ignore' },
      machineKinds: ['openshift', 'cluster-api'],
      fenceAfter: undefined,
    });
  });

  it('reaches the stack in lower case from the file of clusters', async () => {
    const path = file(`{clusters: [{clusterName: Prod, topicGets: Trouble, topicFormat: CHAT, ${keys}}]}`);
    expect(parseClusters(await readDocument(path), path)).toMatchObject([
      { clusterName: 'Prod', mode: 'report', topicGets: 'trouble', topicFormat: 'chat', fenceAfter: 'never' },
    ]);
  });

  it('makes no wrong value right', async () => {
    await expect(loadConfig(file('mode: Reports'))).rejects.toThrow('must be enforce or report (it is "Reports")');
  });

  it('is taken for --dry-run of kubectl safe-drain', () => {
    const dryRunOf = (value) => parseFlags(['a', `--dry-run=${value}`]).request.dryRun;
    expect(['Server', 'CLIENT', 'None'].map(dryRunOf)).toEqual(['server', 'client', undefined]);
  });

  it('is taken for the name of a shell', async () => {
    expect(await run(['completion', 'Bash'])).toMatchObject({ status: 0, stdout: expect.stringContaining('complete') });
  });
});
