/** Runs kubectl as the node's own kubelet, so that the Node authorizer and NodeRestriction judge the request. */
export const asKubelet = (sandbox, { name }, args) =>
  sandbox.kubectl([...args, `--as=system:node:${name}`, '--as-group=system:nodes'], { as: 'admin' });

/** Writes these causes into the Node's record, as its kubelet could. */
export async function forgeRecord(sandbox, node, causes, more = {}) {
  const record = JSON.stringify({ version: 2, uid: node.uid, causes, ...more });
  const run = await asKubelet(sandbox, node, [
    'annotate',
    'node',
    node.name,
    '--overwrite',
    `drainward/record=${record}`,
  ]);
  if (run.status !== 0) throw new Error(run.stderr);
}
