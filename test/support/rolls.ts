import { readFileSync, writeFileSync } from 'node:fs';

export const POOL = ['-l', 'pool=a'];
/** For a command of `--exec` that runs a program. */
export const WITH_PATH = { env: { PATH: process.env.PATH } };

export function rollTools({ sandbox, api, nodes, file, calls }) {
  const changes = (name) => sandbox.history.changes('nodes', name);
  return {
    /** The nodes come in the order in which a roll of one zone takes them. */
    async addPool(count, options = {}) {
      const pool = await nodes.addMany(count, { labels: { pool: 'a' }, ...options });
      return pool.sort((a, b) => (a.name < b.name ? -1 : 1));
    },
    stored: async () => (await api.get('configmaps', 'kube-system/drainward-rolls')).data ?? {},
    /** A command that writes down the nodes that it is run for. */
    logging(then = 'true') {
      const path = file('');
      return {
        exec: ['--exec', `echo "$DRAINWARD_NODE $DRAINWARD_INSTANCE_ID" >> ${path}; ${then}`],
        lines: () => readFileSync(path, 'utf8').split('\n').filter(Boolean),
      };
    },
    /** A command that runs until `open` is called. */
    gated() {
      const path = `${file('')}.open`;
      return { wait: `until [ -e ${path} ]; do sleep 0.1; done`, open: () => writeFileSync(path, '') };
    },
    mostCordonedAtOnce() {
      const cordoned = new Set();
      const sizes = changes().map(({ object }) => {
        cordoned[object.spec.unschedulable ? 'add' : 'delete'](object.metadata.name);
        return cordoned.size;
      });
      return Math.max(...sizes);
    },
    cordonedAt: ({ name }) => changes(name).find(({ object }) => object.spec.unschedulable)?.at,
    rebooted: () => calls('RebootInstances').flatMap(({ outcome, targets }) => (outcome === 'ok' ? targets[0].id : [])),
    /** A Node's labels, annotations and taints, less the taints that the node controller sets in its own time. */
    async marksOn({ name }) {
      const { metadata, spec } = await api.get('nodes', name);
      const taints = spec.taints?.filter(({ key }) => !key.startsWith('node.kubernetes.io/')) ?? [];
      return { labels: metadata.labels, annotations: metadata.annotations, taints };
    },
  };
}
