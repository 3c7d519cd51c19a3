import { setTimeout as sleep } from 'node:timers/promises';

const FOR_EVER = 3_600_000;
const HELPER = { labels: { 'longhorn.io/component': 'instance-manager' } };

/** Each scenario has a node of its own, named by its key, on which the CSI plugin runs besides its pods. */
export const SCENARIOS = {
  drain: {
    title: 'an ordered drain with a volume',
    pods: {
      db: { hasVolume: true, preStopMs: 1000, stopMs: 1000 },
      dns: { stopMs: 500, sidecarStopMs: 500, spec: { priorityClassName: 'system-cluster-critical' } },
      helper: HELPER,
    },
    run: ({ drainward }) => drainward('drain'),
    orders: [
      ['db prestop', 'db sigterm', 'db stopped', 'db Succeeded', 'db gone', 'volume unstaged', 'volume not in use'],
      ['db deleted', 'db gone', 'dns deleted', 'dns gone', 'helper deleted', 'helper gone', 'drain exits with 0'],
      ['db stopped', 'dns sigterm', 'dns stopped', 'dns sidecar-sigterm', 'dns sidecar-stopped', 'dns Succeeded'],
      ['volume unstaged', 'helper sigterm', 'helper stopped'],
      ['volume not in use', 'volume detached', 'drain exits with 0'],
    ],
  },

  deadline: {
    title: 'a deadline',
    pods: {
      // Its hook uses up any grace, so it stops cleanly only in the time that follows SIGTERM.
      db: { hasVolume: true, grace: 120, preStopMs: FOR_EVER, stopMs: 100 },
      deaf: { grace: 90, stopMs: FOR_EVER },
    },
    async run({ drainward, remove, record, seen, mark }) {
      await remove('deaf');
      await seen('deaf sigterm');
      const drain = drainward('drain', '--deadline', '40s');
      await seen('node cordoned');
      const deadline = sleep(new Date(record().causes[0].deadline) - Date.now()).then(() => mark('the deadline'));
      // Whether or not drainward asks for less grace, somebody does.
      await remove('deaf', { gracePeriodSeconds: 5 });
      await Promise.all([drain, deadline, seen('deaf gone'), seen('volume detached')]);
    },
    orders: [
      ['db prestop', 'db sigterm', 'db stopped', 'the deadline', 'deaf killed', 'deaf Failed', 'deaf gone'],
      ['db stopped', 'db Succeeded', 'db gone', 'volume unstaged', 'volume not in use', 'volume detached'],
    ],
  },

  restart: {
    title: 'a kubelet restart',
    pods: { db: { hasVolume: true, grace: 30, preStopMs: 2000, stopMs: FOR_EVER }, helper: HELPER },
    async run({ drainward, restartKubelet, seen, mark }) {
      const drain = drainward('drain');
      await seen('db prestop');
      await sleep(15_000);
      await restartKubelet();
      await sleep(22_000);
      mark('the first grace is long over');
      await drain;
    },
    orders: [
      // containerd signals a container only once.
      ['db prestop', 'db sigterm', 'kubelet restarts', 'db prestop', 'db killed', 'db Failed', 'db gone'],
      ['the first grace is long over', 'db killed', 'volume unstaged', 'helper sigterm', 'drain exits with 0'],
    ],
  },

  reboot: {
    title: 'a reboot in the middle of a drain',
    pods: { db: { hasVolume: true, grace: 120, stopMs: FOR_EVER } },
    async run({ drainward, reboot, seen }) {
      const drain = drainward('drain');
      await seen('db sigterm');
      await reboot();
      await drain;
      await drainward('undo');
      await seen('node uncordoned');
    },
    orders: [
      ['db sigterm', 'the power goes', 'node has a new boot id', 'plugin started', 'db gone', 'volume unstaged'],
      ['plugin unready', 'plugin ready'],
      ['db Failed', 'db gone', 'volume not in use', 'volume detached', 'drain exits with 0', 'node uncordoned'],
    ],
    // The simulator records no death for a process that ends with its machine.
    ignored: ['db killed', 'plugin killed'],
  },
};
