import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { buildProgram } from '../../cli/program.js';
import { healthEvent, spotWarningEvent } from '../../sandbox/aws/events.js';
import { startCli } from '../support/cli.js';

// There is no cluster here, so bad input that got as far as one would fail in another way.
const folder = mkdtempSync(join(tmpdir(), 'drainward-input-'));
afterAll(() => rmSync(folder, { recursive: true }));
let count = 0;
function file(content) {
  const path = join(folder, `file-${++count}`);
  writeFileSync(path, typeof content === 'object' && !Buffer.isBuffer(content) ? JSON.stringify(content) : content);
  return path;
}
const run = (args, input = undefined) =>
  startCli(args, { env: { HOME: folder, AWS_EC2_METADATA_DISABLED: 'true' }, input }).done;
const spot = spotWarningEvent('i-0123456789abcdef0');
const withConfig = (content) => ['drain', 'a', '--config', file(content)];
const kubeconfig = file({ clusters: [], users: [], contexts: [{ name: 'production', context: { cluster: 'gone' } }] });
const bomb = [
  'a: &a [x, x, x, x, x, x, x, x, x]',
  ...'bcdefgh'.split('').map((key, at) => `${key}: &${key} [${Array(9).fill(`*${'abcdefg'[at]}`)}]`),
].join('\n');

describe('exit status 2, with a message that names the cause', () => {
  it.each([
    ['an unknown command', ['drian', 'a'], 'Did you mean drain?'],
    ['an unknown option', ['drain', 'a', '--forse'], 'Did you mean --force?'],
    ['no target', ['drain'], 'drain needs a target or a selector'],
    ['a target and a selector', ['drain', 'a', '-l', 'pool=b'], 'either targets or a selector'],
    ['an empty selector', ['pause', '-l', ''], 'it is empty'],
    ['a broken selector', ['check', '-l', 'pool in (a'], 'is not like a=b'],
    ['a roll of no nodes at a time', ['roll', 'a', '--max-unavailable', '0'], '--max-unavailable must be a count'],
    ['a reboot with no command', ['roll', 'a', '--wait-for-reboot'], '--wait-for-reboot needs --exec'],
    ['two treatments', ['roll', 'a', '--reboot', '--exec', 'true'], '--exec and --reboot cannot go together'],
    ['a command for the functions', ['roll', 'a', '--remote', '--exec', 'true'], '--exec and --remote cannot go'],
    ['a cancellation with terms', ['roll', 'a', '--cancel', '--reboot'], "--cancel takes only the roll's nodes"],
    ['a dry cancellation', ['roll', 'a', '--cancel', '--dry-run'], 'and not --dry-run'],
    ['a delay with no unit', ['roll', 'a', '--delay', '5'], 'delay must be a duration'],
    ['an empty command', ['roll', 'a', '--exec', ' '], '--exec must not be empty'],
    ['an empty target', ['drain', ''], 'targets.0 must not be empty'],
    ['two Machines', ['finish', 'a', 'b'], 'too many arguments'],
    ['a timeout with no unit', ['drain', 'a', '--timeout', '20'], '--timeout must be a duration'],
    ['a negative deadline', ['drain', 'a', '--deadline=-5m'], '--deadline must be a duration'],
    ['--remote with no cluster', ['status', '--remote'], 'Give --cluster'],
    ['no kubeconfig', ['status'], 'There is no kubeconfig at'],
    ['a missing kubeconfig', ['status', '--kubeconfig', join(folder, 'none')], 'Cannot read'],
    ['a broken kubeconfig', ['doctor', '--kubeconfig', file('users: [ token: hunter2')], 'Cannot use the kubeconfig'],
    [
      'an unknown context',
      ['status', '--kubeconfig', kubeconfig, '--context', 'prodution'],
      'Did you mean "production"?',
    ],
    [
      'a context with no cluster',
      ['status', '--kubeconfig', kubeconfig, '--context', 'production'],
      'names no cluster',
    ],
    ['a misspelt key', withConfig('maxDrainTme: 5m'), 'unknown key "maxDrainTme". Did you mean "maxDrainTime"?'],
    ['a duration with no unit', withConfig('stuckAfter: 90'), 'stuckAfter must be a duration such as 90s'],
    ['a key with no value', withConfig('mode:'), 'mode must be enforce or report'],
    ['a share above all', withConfig('maxVoluntaryDrains: 150%'), 'maxVoluntaryDrains must be a count'],
    ["EKS's own hook", withConfig('hookName: Terminate-LC-Hook'), 'hookName belongs to EKS'],
    ['a key given twice', withConfig('{"mode": "report", "mode": "enforce"}'), 'keys must be unique'],
    ['a key that would reach the prototype', withConfig('__proto__: {mode: report}'), '__proto__'],
    ['two documents', withConfig('mode: report\n---\nmode: enforce'), 'multiple documents'],
    ['a list for a configuration', withConfig('- mode'), 'must be of type object'],
    ['an alias bomb', withConfig(bomb), 'alias count'],
    ['an alias of itself', withConfig('a: &a [*a]'), 'nested more than 32 levels'],
    ['deep YAML', withConfig('['.repeat(20_000) + ']'.repeat(20_000)), 'nested more than 32 levels'],
    ['a huge configuration', withConfig(`# ${'x'.repeat(300_000)}`), 'larger than 256 KiB'],
    [
      'a file of several clusters',
      withConfig({ clusters: [{ clusterName: 'a' }, { clusterName: 'b' }] }),
      'Pick one with --cluster',
    ],
    ['a folder for an event', ['handle', folder], 'Cannot read'],
    ['an empty event', ['handle', file('')], 'it is empty'],
    ['a cut event', ['handle', file(JSON.stringify(spot).slice(0, 90))], 'it is not JSON'],
    ['a binary event', ['handle', file(Buffer.from([0x89, 0x50, 0xff, 0xfe]))], 'it is not JSON'],
    ['a deep event', ['handle', file('['.repeat(100_000) + ']'.repeat(100_000))], 'nested more than 32 levels'],
    ['an endless event', ['handle', '/dev/zero'], 'larger than 8 MiB'],
    ['an event with no time', ['handle', file({ ...spot, time: undefined })], 'time is missing'],
    [
      'a time with no zone',
      ['handle', file({ ...spot, time: '2027-01-04T08:00:00' })],
      'time must be a time with its zone',
    ],
    [
      'an event with no instance',
      ['handle', file({ ...spot, detail: { 'instance-action': 'stop' } })],
      'detail.instance-id is missing',
    ],
    ['a pattern for an instance', ['handle', file(spotWarningEvent('i-*'))], 'must be an instance id'],
    [
      'a misspelt type',
      ['handle', file({ ...spot, 'detail-type': 'EC2 Spot Interruption Warning' })],
      'Did you mean "EC2 Spot Instance',
    ],
    ['an event from the wrong source', ['handle', file({ ...spot, source: 'me' })], 'is aws.ec2, not "me"'],
    ['8 MB of small values', ['handle', file(`[${'0,'.repeat(4_000_000)}0]`)], 'more than 10000 events'],
    [
      'a notice with 200,000 instances',
      [
        'handle',
        file({
          ...healthEvent(Array(200_000).fill('i-1'), { startTime: new Date(), entityStatus: '' }),
          resources: [],
        }),
      ],
      'more than 10000 events or affected instances',
    ],
    ['30,000 keys', withConfig(Array.from({ length: 30_000 }, (_, key) => `k${key}:`).join('\n')), 'and 29980 more'],
    [
      'a queue message with no instance',
      ['handle', file({ LifecycleTransition: 'autoscaling:EC2_INSTANCE_TERMINATING' })],
      'EC2InstanceId is missing',
    ],
    ['an empty batch', ['handle', file({ Records: [] })], 'it holds no event'],
    [
      'one bad message in a batch',
      ['handle', file({ Records: [{ body: JSON.stringify(spot) }, { body: '{' }] })],
      'a message in',
    ],
  ])('for %s', async (_, args, message) => {
    const { status, stderr, stdout } = await run(args);
    expect([status, stdout]).toEqual([2, '']);
    expect(stderr).toContain(message);
    expect(stderr).not.toMatch(/hunter2|\n\s+at /);
  });

  it('as JSON too, from standard input too', async () => {
    expect((await run(['handle', '-', '--json'], 'null')).json).toEqual({
      version: 1,
      exitCode: 2,
      error: expect.stringContaining('standard input'),
    });
  });
});

it('gives every command a --help with an example', async () => {
  const names = buildProgram(() => {}).commands.map((command) => command.name());
  expect(names).toHaveLength(20);
  for (const name of names)
    expect(await run([name, '--help'])).toMatchObject({
      status: 0,
      stdout: expect.stringContaining(`Example:\n  drainward ${name}`),
    });
});
