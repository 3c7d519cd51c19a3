import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect, it } from 'vitest';
import { spotWarningEvent } from '../../sandbox/aws/events.js';
import { parseClusters } from '../../shared/config/clusters.js';
import { useSandbox } from '../support/sandbox.js';
import { useStacks } from '../support/stack.js';

const world = await useSandbox();
const deploy = await useStacks(world);
const { sandbox, aws, add, api, nodes } = world;
const TOKEN = 'T0-the-secret-part';

/** A stack whose webhook answers with these statuses, and then with 200. */
async function deployWith(webhookFormat, statuses = []) {
  const bodies = [];
  const server = createServer(async (request, response) => {
    const [body, status = 200] = [await json(request), statuses.shift()];
    if (status === 200 && request.url === `/${TOKEN}`) bodies.push(body);
    response.writeHead(status).end();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  world.onCleanup(() => server.close().closeAllConnections());
  aws.secrets.set('chat', `http://127.0.0.1:${server.address().port}/${TOKEN}`);
  return { bodies, stack: deploy({}, { webhookSecretName: 'chat', webhookFormat }) };
}

it("posts to Slack through its refusals, with the cluster's text as plain text, and the URL nowhere", async () => {
  const { stack, bodies } = await deployWith('slack', [429, 503]);
  const [node] = await nodes.addMany(3);
  await add.pod({ name: 'vm', on: node.name });
  const message = '<!channel> & <https://example.com|click> "now"';
  await sandbox.webhooks.add({ name: 'pods.example.com', on: 'evictions', judge: () => ({ code: 403, message }) });
  await stack.host('intake').invoke({ action: 'drain', target: node.name });
  await expect.poll(() => bodies, { timeout: 60_000 }).toHaveLength(1);
  const [{ text, blocks }] = bodies;
  expect([text, ...new Set(blocks.map((block) => block.text.type))]).toEqual([
    `drainward on sandbox: ${node.name} is still blocked (cause: manual).`,
    'plain_text',
  ]);
  expect(blocks[1].text.text).toContain('&lt;!channel&gt; &amp; &lt;https://example.com|click&gt; "now"');
  const logs = [...stack.functions.values()].map(({ log }) => log);
  expect(JSON.stringify([stack.template, logs, aws.putEvents, bodies])).not.toContain(TOKEN);
});

it('fires an alert while a drain is blocked, and resolves the same one when it ends', async () => {
  const { stack, bodies } = await deployWith('alertmanager');
  const [node] = await nodes.addMany(3);
  await Promise.all([add.pod({ name: 'app', on: node.name }), add.budget({ name: 'app', minAvailable: 1 })]);
  await stack.host('intake').invoke({ action: 'drain', target: node.name });
  await expect.poll(() => bodies, { timeout: 60_000 }).toHaveLength(1);
  await api.delete('poddisruptionbudgets', 'app');
  await stack.settle();
  const labels = {
    alertname: 'DrainwardBlocked',
    cluster: 'sandbox',
    account: '123456789012',
    region: 'us-east-1',
    subject: node.instanceId,
    cause: 'manual',
  };
  const seen = bodies.map(([alert]) => [alert.labels, Date.parse(alert.endsAt) > Date.now()]);
  expect([seen[0], seen.at(-1)]).toEqual([
    [labels, true],
    [labels, false],
  ]);
});

it('posts the outcome as JSON by default, and keeps as a dead letter what the webhook rejects', async () => {
  const { stack, bodies } = await deployWith(undefined, [404]);
  for (const { instanceId } of (await nodes.addMany(3)).slice(0, 2)) {
    stack.send(spotWarningEvent(instanceId));
    await stack.settle();
  }
  const ends = stack.outcomes().filter(({ outcome }) => outcome === 'drained');
  expect([stack.deadLetters.map(({ event }) => event.detail), bodies]).toEqual([[ends[0]], [ends[1]]]);
});

it("does not repeat a URL that was given in place of the secret's name", () => {
  const clusters = [{ clusterName: 'a', webhookSecretName: `https://hooks.example.com/${TOKEN}` }];
  expect(() => parseClusters({ clusters }, 'the file')).toThrow(
    /must be the name of the secret, and not its ARN or the URL$/,
  );
});
