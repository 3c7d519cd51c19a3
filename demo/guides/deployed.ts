import { CLUSTER } from '../../sandbox/builders/nodes.js';
import { waitFor } from '../../sandbox/wait.js';
import { Deployment, TOPIC } from './deployment.js';
import { addCart, addNode, type Staging } from './scene.js';

// The scenes of the guides in which the stack runs.

export const deploying: Staging = async (terminal) => {
  const { sandbox } = terminal;
  const { aws, plane } = sandbox;
  const labels = { 'eks.amazonaws.com/capacityType': 'ON_DEMAND' };
  const [node] = await Promise.all([addNode(sandbox, 'batch-1', { labels }), addNode(sandbox, 'batch-2', { labels })]);
  await addCart(sandbox, node.name);
  // The API server does not know EKS's tokens, so a proxy puts one of its own in their place.
  const proxy = await sandbox.startProxy();
  proxy.decide = ({ headers }) => {
    if (headers.authorization?.startsWith('Bearer k8s-aws-v1.'))
      headers.authorization = `Bearer ${plane.tokens.drainward}`;
    return undefined;
  };
  aws.state.eksClusters.set(CLUSTER, { endpoint: proxy.url, ca: plane.ca });
  const deployment = new Deployment(terminal);
  const scaleIn = {
    does: `has Auto Scaling remove ${node.name}, and shows what the topic gets`,
    run: () => deployment.messageAfter((stack) => aws.scaleIn(node.instanceId).map((event) => stack.send(event))),
  };
  return {
    cues: { deploy: deployment.cue, 'scale-in': scaleIn },
    stop: () => deployment.stop().then(() => proxy.stop()),
  };
};

/** The stack is deployed, and a budget is about to hold up a scale-in. */
export const paged: Staging = async (terminal) => {
  const { sandbox } = terminal;
  const [node] = await Promise.all([addNode(sandbox, 'app-1'), addNode(sandbox, 'app-2')]);
  terminal.write('clusters.yaml', `clusters:\n  - clusterName: ${CLUSTER}\n    topicArn: ${TOPIC}\n`);
  await Promise.all([
    addCart(sandbox, node.name),
    terminal.mustRun('drainward install --store-credentials --config clusters.yaml --yes'),
  ]);
  const deployment = new Deployment(terminal);
  await deployment.cue.run();
  const page = {
    does: `has Auto Scaling remove ${node.name}, and shows the page`,
    run: () =>
      deployment.messageAfter((stack) => sandbox.aws.scaleIn(node.instanceId).map((event) => stack.send(event))),
  };
  const wait = {
    does: 'waits until the drain has ended, and shows what the topic gets',
    run: async () => {
      const { messages } = deployment.running;
      const isEnd = (message: unknown): boolean => String(message).includes('is released');
      return String(await waitFor(() => messages.find(isEnd), { what: 'the drain to end', timeoutMs: 60_000 }));
    },
  };
  return { cues: { page, wait }, stop: () => deployment.stop() };
};
