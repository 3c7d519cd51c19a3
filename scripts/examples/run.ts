import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { FIRST_GUIDE, type Guide, SERIES } from '../../demo/guides/index.js';
import { Terminal } from '../../demo/guides/terminal.js';
import { Sandbox } from '../../sandbox/index.js';
import { play } from './page.js';

export interface Played {
  readonly page: string;
  readonly written: string;
  readonly fresh: string;
}

/** Maps each command to the output of its first run, which the README repeats. */
type Outputs = Map<string, string>;

async function playPage(root: string, page: string, actor: Parameters<typeof play>[1]): Promise<Played> {
  const written = readFileSync(join(root, page), 'utf8');
  return { page, written, fresh: await play(written, actor) };
}

async function playGuide(root: string, sandbox: Sandbox, { page, stage }: Guide, outputs: Outputs): Promise<Played> {
  const terminal = new Terminal(sandbox, join(root, 'dist'));
  const scene = await stage(terminal);
  return playPage(root, page, {
    async command(line) {
      const { output, status } = await terminal.run(line);
      const shown = output.replace(/[^\n]$/, '$&\n') + (status === 0 ? '' : `[exit status ${status}]\n`);
      if (!outputs.has(line)) outputs.set(line, shown);
      return shown;
    },
    cue: (name) => scene.cues?.[name]?.run() ?? Promise.reject(new Error(`The scene of ${page} has no cue ${name}.`)),
    file: (name, text) => terminal.write(name, text),
  }).finally(() => scene.stop?.());
}

/** The README shows some commands of the first guide, with the output that they had there. */
function playReadme(root: string, outputs: Outputs): Promise<Played> {
  const refuse = (what: string): never => {
    throw new Error(`README.md has ${what}, but may only repeat the commands of ${FIRST_GUIDE.page}.`);
  };
  return playPage(root, 'README.md', {
    command: async (line) => outputs.get(line) ?? refuse(line),
    cue: refuse,
    file: refuse,
  });
}

async function playSeries(root: string, guides: readonly Guide[]): Promise<Played[]> {
  if (guides.length === 0) return [];
  const sandbox = await Sandbox.start({ openshift: true });
  const played: Played[] = [];
  try {
    for (const guide of guides) {
      const outputs: Outputs = new Map();
      played.push(await playGuide(root, sandbox, guide, outputs));
      if (guide === FIRST_GUIDE) played.push(await playReadme(root, outputs));
      await sandbox.reset();
    }
    return played;
  } finally {
    await sandbox.stop();
  }
}

/** Follows the guides of the clone or the installed package at `root`, with the programs that are built there. */
export async function playGuides(root: string, isWanted: (guide: Guide) => boolean = () => true): Promise<Played[]> {
  return (await Promise.all(SERIES.map((guides) => playSeries(root, guides.filter(isWanted))))).flat();
}
