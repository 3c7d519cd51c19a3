import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { Terminal } from '../demo/guides/terminal.js';
import { spotWarningEvent } from '../sandbox/aws/events.js';
import { CLUSTER } from '../sandbox/builders/nodes.js';
import { ROOT } from '../scripts/bundles.js';
import { DIST } from './support/cli.js';
import { useSandbox } from './support/sandbox.js';

// These samples show no output, so `npm run examples` passes over them.

const { sandbox, identity, nodes, add, cli, isCordoned, podsOn } = await useSandbox();

/** The page's `sh` block that begins with these words. */
const sampleOf = (page, start) =>
  new RegExp(`\`\`\`sh\n(${start}.*?)\`\`\``, 's').exec(readFileSync(join(ROOT, page), 'utf8'))[1];

async function run(script, { files = {}, env = {} } = {}) {
  const terminal = new Terminal(sandbox, DIST);
  for (const [name, text] of Object.entries({ ...files, 'sample.sh': script })) terminal.write(name, text);
  await terminal.mustRun('sh -e sample.sh', env);
}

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
  const files = {
    'queue.json': JSON.stringify({ Messages: [letter] }),
    'clusters.yaml': JSON.stringify({ clusters: [{ clusterName: CLUSTER }] }),
  };
  // The sandbox has no queues, so a shell function prints what the AWS CLI would.
  const script = `aws() { cat queue.json; }\n${sampleOf('docs/guides/paged.md', 'aws sqs')}`;
  await run(script, { files, env: sandbox.env(identity) });
  expect([await isCordoned(node), await podsOn(node)]).toEqual([true, []]);
});
