import { join } from 'node:path';
import { condaEnvironment, type InstallOptions } from './conda.js';
import { downloadReleases, KUBERNETES_PROGRAMS, type ReleaseOptions, releasesPath } from './releases.js';
import { findExecutable, pathFolders } from './search-path.js';
import { chosenVersion } from './versions.js';

export interface Programs {
  readonly etcd: string;
  readonly apiServer: string;
  readonly controllerManager: string;
  readonly scheduler: string;
  readonly kubectl: string;
}

const NAMES = ['etcd', ...KUBERNETES_PROGRAMS];

/** Looks in DRAINWARD_PROGRAMS_DIR and on PATH, then installs from conda-forge, then downloads the releases. */
export async function findPrograms(options: ReleaseOptions = {}): Promise<Programs> {
  const { env = process.env } = options;
  const found = onThisMachine(env) ?? programsIn([releasesPath(env)]);
  if (found) return found;

  const version = chosenVersion(env);
  const packages = [`kubernetes-server=${version}`, `kubernetes-client=${version}`, 'etcd'];
  const failures: string[] = [];
  const installers = [
    (): Promise<string> => condaEnvironment(`kubernetes-${version}`, packages, options),
    (): Promise<string> => downloadReleases(options),
  ];
  for (const install of installers) {
    try {
      return requireProgramsIn(await install());
    } catch (error) {
      failures.push(`- ${(error as Error).message.trim()}`);
    }
  }
  const remedy =
    'Install micromamba and run this again, or put them in a folder and name it in DRAINWARD_PROGRAMS_DIR.';
  throw new Error([`The sandbox needs ${NAMES.join(', ')}, and could not get them:`, ...failures, remedy].join('\n'));
}

/** The version of Node that Lambda runs. */
export async function findNode24(options: InstallOptions = {}): Promise<string> {
  if (process.versions.node.startsWith('24.')) return process.execPath;
  return join(await condaEnvironment('node-24', ['nodejs=24'], options), 'node');
}

/** The folder with zsh and fish, for the tests of completion. */
export function findShells(options: InstallOptions = {}): Promise<string> {
  return condaEnvironment('shells', ['zsh', 'fish'], options);
}

/** Append cfn-lint's own arguments to `args`. */
export async function findCfnLint(options: InstallOptions = {}): Promise<{ command: string; args: string[] }> {
  const folder = await condaEnvironment('cfn-lint', ['cfn-lint'], options);
  // The launcher in conda-forge's package is broken, so call the module.
  return { command: join(folder, 'python'), args: ['-c', 'from cfnlint.runner import main; main()'] };
}

function onThisMachine(env: NodeJS.ProcessEnv): Programs | undefined {
  const configured = env.DRAINWARD_PROGRAMS_DIR;
  // What is on PATH may be of any release.
  if (!configured) return env.DRAINWARD_KUBERNETES ? undefined : programsIn(pathFolders(env));
  const folders = [configured, ...pathFolders(env)];
  const found = programsIn(folders);
  if (found) return found;
  throw new Error(`Neither DRAINWARD_PROGRAMS_DIR (${configured}) nor PATH has ${missingFrom(folders)}`);
}

function requireProgramsIn(folder: string): Programs {
  const found = programsIn([folder]);
  if (found) return found;
  throw new Error(`${folder} lacks ${missingFrom([folder])}; delete it to have it installed again`);
}

function programsIn(folders: string[]): Programs | undefined {
  const [etcd, apiServer, controllerManager, scheduler, kubectl] = NAMES.map((name) => findExecutable(name, folders));
  if (!etcd || !apiServer || !controllerManager || !scheduler || !kubectl) return undefined;
  return { etcd, apiServer, controllerManager, scheduler, kubectl };
}

function missingFrom(folders: string[]): string {
  return NAMES.filter((name) => !findExecutable(name, folders)).join(', ');
}
