import { expect, it } from 'vitest';
import { spotWarningEvent } from '../sandbox/aws/events.js';
import { CLUSTER } from '../sandbox/builders/nodes.js';
import { sampleOf } from './support/manual.js';
import { shellOf } from './support/paste.js';
import { useSandbox } from './support/sandbox.js';

// These samples show no output, so `npm run examples` passes over them.

const world = await useSandbox();
const { sandbox, identity, nodes, add, cli, isCordoned, podsOn } = world;
const paste = shellOf(world);
const { workspace } = sandbox.plane;

/** The first line that fails ends the script. */
const run = (script, as = 'kubectl') => paste(`set -e; cd "$HOME"\n${script}`, sandbox.env(as));

it("freezes the cluster by the manual's lines", async () => {
  // The dates move to next year, so that they never pass.
  const year = new Date().getUTCFullYear() + 1;
  const sample = sampleOf('docs/calendar.md', 'drainward freeze');
  await run(sample.replace(/2027-(.*)2028-/, (_, between) => `${year}-${between}${year + 1}-`));
  expect((await cli(['status', '--json'])).json.status.calendar).toMatchObject({
    isOpen: false,
    freezes: [
      { reason: 'incident 4711' },
      { reason: 'holidays', from: `${year}-12-19T23:00:00Z`, until: `${year + 1}-01-03T07:00:00Z` },
    ],
  });
});

it("lets a group drain by the manual's line", async () => {
  const canEvict = async () =>
    (await sandbox.kubectl('auth can-i create pods --subresource=eviction -A --as=ana --as-group=on-call'.split(' ')))
      .stdout;
  expect(await canEvict()).toMatch(/^no/);
  await run(sampleOf('docs/permissions.md', 'kubectl create clusterrolebinding'));
  await expect.poll(canEvict).toMatch(/^yes/);
});

it("handles a dead letter by the manual's line", async () => {
  const [node] = await nodes.addMany(2);
  await add.deployment({ name: 'web', on: node.name });
  const letter = { MessageId: 'a', ReceiptHandle: 'b', Body: JSON.stringify(spotWarningEvent(node.instanceId)) };
  workspace.write('queue.json', { Messages: [letter] });
  workspace.write('clusters.yaml', { clusters: [{ clusterName: CLUSTER }] });
  // The sandbox has no queues, so a shell function prints what the AWS CLI would.
  const script = `aws() { cat queue.json; }\n${sampleOf('docs/guides/paged.md', 'aws sqs')}`;
  await run(script, identity);
  expect([await isCordoned(node), await podsOn(node)]).toEqual([true, []]);
});
