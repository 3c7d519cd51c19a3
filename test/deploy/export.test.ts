import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { unzipSync } from 'fflate';
import { afterAll, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { addStacks } from '../../infra/stacks.js';
import { spotWarningEvent } from '../../sandbox/aws/events.js';
import { findCfnLint } from '../../sandbox/programs/index.js';
import { chosenVersion, isAtLeast } from '../../sandbox/programs/versions.js';
import { parseClusters } from '../../shared/config/clusters.js';
import { writesFor, writeWhole } from '../../shared/export/folder.js';
import { DIST, startCli } from '../support/cli.js';
import { accountToken, HAS_POLICIES, useSandbox } from '../support/sandbox.js';
import { LACKS_CONDA, useApps } from '../support/synth.js';

const world = await useSandbox({ openshift: true, installed: false });
const { sandbox, add, nodes, openshift } = world;
const newApp = useApps();
const root = mkdtempSync(join(tmpdir(), 'drainward-exported-'));
afterAll(() => rmSync(root, { recursive: true, force: true }));

const FILE = {
  defaults: { surge: true, webhookSecretName: 'chat/on-call', webhookFormat: 'Slack' },
  clusters: [
    { clusterName: 'sandbox' },
    { clusterName: 'batch', account: '111111111111', region: 'eu-west-1', eks: {}, autoScalingGroups: ['workers'] },
    { clusterName: 'batch', account: '222222222222', region: 'eu-west-1', mode: 'report' },
  ],
};
const config = join(root, 'clusters.json');
writeFileSync(config, JSON.stringify(FILE));
const [EKS, REPORTING] = ['batch-111111111111-eu-west-1', 'batch-222222222222-eu-west-1'];

/** It has no kubeconfig and no AWS. `LANG` gives it a process of its own, since a kept one would hold on to the CDK. */
const exportTo = (folder, flags = [], env = {}) =>
  startCli(['export', '--config', config, '--out', join(root, folder), '--json', ...flags], {
    env: { LANG: 'C', ...env },
  }).done;
const read = (...path) => readFileSync(join(root, ...path));
const kindsIn = (...path) =>
  parseAllDocuments(read(...path, 'kubernetes/drainward.yaml').toString()).map((document) => document.get('kind'));
const release = ['--kubernetes-version', chosenVersion()];
expect(await exportTo('out', release)).toExitWith(0);

it('gives the same bytes in another folder and time zone, and other manifests only for its flags', async () => {
  const flags = ['--cluster', EKS, '--platform', 'OpenShift', '--kubernetes-version', '1.29'];
  const [again] = await Promise.all([exportTo('again', release, { TZ: 'Asia/Tokyo' }), exportTo('one', flags)]);
  const paths = again.json.changes.map((change) => change.split('/again/')[1]);
  expect([paths.length, paths.filter((path) => !read('again', path).equals(read('out', path)))]).toEqual([21, []]);

  const special = (...path) =>
    kindsIn(...path).filter((kind) => /^(Secret|DaemonSet|ValidatingAdmissionPolicy)$/.test(kind));
  const policy = HAS_POLICIES ? ['ValidatingAdmissionPolicy'] : [];
  expect([special('out', 'sandbox'), special('out', EKS), special('out', REPORTING), special('one', EKS)]).toEqual([
    [...policy, 'Secret', 'DaemonSet'],
    policy,
    [...policy, 'Secret'],
    ['DaemonSet'],
  ]);
  expect([readdirSync(join(root, 'one')), read('one', EKS, 'aws/template.json')]).toEqual([
    [EKS],
    read('out', EKS, 'aws/template.json'),
  ]);
});

it("has cdk deploy's resources but for where the code is, so that a stack can move without replacing any", () => {
  process.env.CDK_VALIDATION = 'false';
  const app = newApp();
  const [, stack] = addStacks(app, parseClusters(FILE, 'the file'));
  const deployed = app.synth().getStackArtifact(stack.artifactId);
  const exported = JSON.parse(read('out', EKS, 'aws/template.json'));
  const withoutCode = ({ Resources }) =>
    JSON.stringify(Resources, (key, value) => (key === 'Code' ? undefined : value));
  expect(withoutCode(exported)).toBe(withoutCode(deployed.template));
  expect([Object.keys(exported.Parameters), exported.Rules]).toEqual([['CodeBucket'], undefined]);

  const module = read('out', EKS, 'aws/main.tf').toString();
  expect(module).toContain(`name         = "${deployed.stackName}"`);
  const functions = Object.values(exported.Resources).filter(({ Type }) => Type === 'AWS::Lambda::Function');
  expect(functions).toHaveLength(3);
  for (const { FunctionName, Code } of functions.map(({ Properties }) => Properties)) {
    const name = FunctionName.split('-').at(-1);
    expect(module).toMatch(new RegExp(`"${name}.zip" += "${Code.S3Key}"`));
    const bundle = unzipSync(read('out', EKS, `aws/${name}.zip`))['index.mjs'];
    expect(readFileSync(join(DIST, 'functions', name, 'index.mjs')).equals(bundle)).toBe(true);
  }
});

it.skipIf(LACKS_CONDA)(
  'passes cfn-lint',
  async () => {
    const { command, args } = await findCfnLint();
    const files = ['sandbox', EKS].map((name) => join(root, 'out', name, 'aws/template.json'));
    const run = await promisify(execFile)(command, [...args, '--ignore-checks', 'W3005', '--', ...files]).catch(
      (error) => error,
    );
    expect([run.code, run.stdout]).toEqual([undefined, '']);
  },
  300_000,
);

it('has manifests that leave install nothing to do, and under which a node drains', async () => {
  const [[node]] = await Promise.all([nodes.addMany(2), openshift.describe()]);
  await Promise.all([openshift.addMco(), add.pod({ name: 'app', on: node.name })]);
  const apply = ['apply', '--server-side', `--validate=${isAtLeast(25)}`, '-f', join(root, 'out/sandbox/kubernetes')];
  expect(await sandbox.kubectl(apply)).toMatchObject({ status: 0 });
  world.configure({ surge: true });
  expect((await world.cli(['install'])).stdout).toContain('Nothing to change.');
  const as = await accountToken(sandbox);
  expect(await world.cli(['handle', world.file(spotWarningEvent(node.instanceId))], { as })).toExitWith(0);
  expect([await world.isCordoned(node), (await world.podsOn(node)).includes('app')]).toEqual([true, false]);
});

it('replaces only what it has written, and writes nothing if a file is in the way', async () => {
  const folder = join(root, 'own');
  const files = (text) => new Map(['a/first.tf', 'second.json'].map((name) => [name, Buffer.from(`${text}\n`)]));
  const write = async (text) => Promise.all((await writesFor(folder, files(text))).map(writeWhole));
  expect([(await write('one')).length, (await write('one')).length]).toEqual([3, 0]);
  writeFileSync(join(folder, 'second.json'), 'one\r\n');
  writeFileSync(join(folder, 'notes.txt'), 'mine');
  expect([(await write('two')).length, String(read('own/notes.txt'))]).toEqual([3, 'mine']);

  writeFileSync(join(folder, 'second.json'), 'edited');
  await expect(write('three')).rejects.toThrow('second.json was not written by drainward export, or has been changed');
  rmSync(join(folder, 'second.json'));
  symlinkSync('notes.txt', join(folder, 'second.json'));
  await expect(write('three')).rejects.toThrow('it is not a plain file');
  expect(String(read('own/a/first.tf'))).toBe('two\n');

  mkdirSync(join(root, 'taken', EKS, 'aws'), { recursive: true });
  writeFileSync(join(root, 'taken', EKS, 'aws/main.tf'), '# mine');
  expect(await exportTo('taken')).toExitWith(2);
  expect(readdirSync(join(root, 'taken'), { recursive: true })).toHaveLength(3);
});

it('does not leave a cluster in two folders when its namesake comes or goes', async () => {
  const alone = world.file({ clusters: [FILE.clusters[1]] });
  const run = await exportTo('out', ['--config', alone]);
  expect([run.status, run.stderr]).toEqual([2, expect.stringContaining(`If its folder was ${EKS}, rename that`)]);
});

it("names the cluster whose keys would not fit a function's environment", () => {
  const rule = { condition: 'KernelDeadlock', status: 'True', for: '5m', reasons: ['x'.repeat(4000)] };
  expect(() => addStacks(newApp(), [{ clusterName: 'big', repair: [rule] }])).toThrow(/^For big: .*has room for/s);
});

it.each([
  [['--platform', 'gke'], '--platform must be openshift or eks or kubernetes'],
  [['--kubernetes-version', '4.16'], 'must be a release of Kubernetes'],
  [['--kubernetes-version', '1.23'], 'must be 1.24 or later'],
  [['--cluster', 'batch'], `lists ${EKS}, ${REPORTING}. Pick one`],
])('with %j is bad input', async (flags, message) => {
  const run = await exportTo('bad', flags);
  expect([run.status, run.stderr]).toEqual([2, expect.stringContaining(message)]);
});
