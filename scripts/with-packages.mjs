// Runs a command from node_modules, installing the packages first on a fresh clone.
// It is plain JavaScript, because nothing that runs TypeScript is installed yet.
import { spawn, spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('..', import.meta.url));
const [program, ...args] = process.argv.slice(2);

if (!existsSync(`${root}node_modules/.bin/${program}`)) {
  console.error('Installing packages (npm ci)…');
  const install = spawnSync('npm', ['ci', '--include=dev', '--ignore-scripts'], { cwd: root, stdio: ['ignore', 2, 2] });
  if (install.status !== 0) process.exit(install.status ?? 1);
}

const child = spawn(`${root}node_modules/.bin/${program}`, args, { cwd: root, stdio: 'inherit' });
// The terminal sends Ctrl-C to the child as well; staying alive lets it clean up before the prompt returns.
process.on('SIGINT', () => {});
for (const signal of ['SIGTERM', 'SIGHUP']) process.on(signal, () => child.kill(signal));
child.on('exit', (code) => process.exit(code ?? 1));
