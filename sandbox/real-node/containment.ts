import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { copyPrograms } from './programs.js';

/** The machine's ids for the users inside. Neither Debian nor systemd hands out ids this high. */
const FIRST_ID = 2_000_000_000;
const ID_COUNT = 65_536;

/** Where the scratch folder and its programs are found from inside. */
export const HOME = '/tmp';
export const PROGRAMS = `${HOME}/bin`;

/** Waits for the id maps, since only a program that starts after them has root's powers in the namespace. */
const ENTER = `echo >&3; read -r _ && exec unshare --mount --pid --net --cgroup --uts --ipc --fork --kill-child "$@"`;

/** Covering /run and /tmp hides the sockets of the machine's own services. */
const FURNISH = `
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
mount --bind "$1" ${HOME}
cd ${HOME}
ip link set lo up
mount -t sysfs -o ro sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
for hierarchy in $2; do
  mkdir "/sys/fs/cgroup/\${hierarchy#name=}"
  mount -t cgroup -o "ro,$hierarchy" cgroup "/sys/fs/cgroup/\${hierarchy#name=}"
done
shift 2
echo >&3
exec ${PROGRAMS}/node "$@" 3>&- 4>&-`;

/**
 * Runs Node with these arguments as PID 1 of new namespaces, whose root is an unprivileged user of the machine, and gives
 * its exit status. `fill` puts its files into the scratch folder. The program must exit when its input closes.
 */
export async function runContained(fill: (folder: string) => Promise<unknown>, args: string[]): Promise<number> {
  const hierarchies = checkMachine();
  const folder = mkdtempSync(join(tmpdir(), 'drainward-kubelet-'));
  // Its input closes when both this process and the namespaces have ended, however they end.
  const sweeper = spawn('sh', ['-c', 'read -r _; rm -rf "$1"', 'sweeper', folder], {
    detached: true,
    stdio: ['pipe', 'ignore', 'inherit'],
  });
  try {
    // These are copies, because the user inside may not be able to read the clone or the cache.
    await copyPrograms(join(folder, 'bin'));
    await fill(folder);
    execFileSync('chown', ['-R', `${FIRST_ID}:${FIRST_ID}`, folder]);

    const furnish = ['sh', '-ec', FURNISH, 'furnish', folder, hierarchies.join(' '), ...args];
    const child = spawn('unshare', ['--user', 'sh', '-c', ENTER, 'enter', ...furnish], {
      uid: FIRST_ID,
      gid: FIRST_ID,
      cwd: '/',
      env: { PATH: `${PROGRAMS}:/usr/sbin:/usr/bin:/sbin:/bin`, HOME, DRAINWARD_PROGRAMS_DIR: PROGRAMS },
      detached: true,
      stdio: ['pipe', 'inherit', 'inherit', 'pipe', sweeper.stdin],
    });
    const ended = once(child, 'exit');
    const step = async (what: string): Promise<void> => {
      const isDone = await Promise.race([once(child.stdio[3] as Readable, 'data'), ended.then(() => false)]);
      if (!isDone) throw new Error(`This machine refused ${what}, for the reason above.`);
    };
    try {
      await step('a user namespace to an unprivileged user');
      for (const map of ['uid_map', 'gid_map']) writeFileSync(`/proc/${child.pid}/${map}`, `0 ${FIRST_ID} ${ID_COUNT}`);
      child.stdin?.write('\n');
      await step('the namespaces or their mounts');
      return (await ended)[0] ?? 1;
    } finally {
      child.stdin?.end();
      await ended;
    }
  } finally {
    sweeper.stdin.end();
    await once(sweeper, 'exit');
  }
}

/**
 * A kubelet sets kernel parameters of the whole machine, such as `kernel.panic`, unless the kernel denies it. So none may
 * start outside `runContained`.
 */
export function assertContained(): void {
  const map = readFileSync('/proc/self/uid_map', 'utf8').trim().split(/\s+/).join(' ');
  if (map !== `0 ${FIRST_ID} ${ID_COUNT}`) throw new Error('A real kubelet runs only under `npm run test:kubelet`.');
}

/** Gives the machine's cgroup v1 hierarchies, or says why no kubelet can be contained here. */
function checkMachine(): string[] {
  if (process.platform !== 'linux') throw new Error('A real kubelet needs Linux.');
  if (process.getuid?.() !== 0) throw new Error('Only root can map a range of ids into a user namespace.');
  const hierarchies = rowsOf('/proc/self/cgroup').flatMap(([, controllers]) => controllers || []);
  if (!hierarchies.includes('name=systemd'))
    throw new Error("This needs cgroup v1, with systemd's named hierarchy. Cgroup v2 alone is not supported.");
  const overlaps = (first = '', count = '1'): boolean =>
    Number(first) < FIRST_ID + ID_COUNT && Number(first) + Number(count) > FIRST_ID;
  const owner =
    ['/etc/passwd', '/etc/group'].flatMap(rowsOf).find(([, , id]) => overlaps(id)) ??
    ['/etc/subuid', '/etc/subgid'].flatMap(rowsOf).find(([, first, count]) => overlaps(first, count));
  if (owner) throw new Error(`The ${ID_COUNT} ids from ${FIRST_ID} must be unused, but ${owner[0]} has some of them.`);
  return hierarchies;
}

function rowsOf(file: string): string[][] {
  const lines = existsSync(file) ? readFileSync(file, 'utf8').split('\n') : [];
  return lines.map((line) => line.split(':'));
}
