import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Guide, SERIES } from '../../demo/guides/index.js';
import { Terminal } from '../../demo/guides/terminal.js';
import { Sandbox } from '../../sandbox/index.js';
import { play } from './page.js';

export interface Played {
  readonly page: string;
  readonly written: string;
  readonly fresh: string;
}

async function playGuide(root: string, sandbox: Sandbox, { page, stage }: Guide): Promise<Played> {
  const terminal = new Terminal(sandbox, join(root, 'dist'));
  const scene = await stage(terminal);
  const written = readFileSync(join(root, page), 'utf8');
  const fresh = await play(written, {
    async command(line) {
      const { output, status } = await terminal.run(line);
      return output.replace(/[^\n]$/, '$&\n') + (status === 0 ? '' : `[exit status ${status}]\n`);
    },
    cue: (name) => scene.cues?.[name]?.run() ?? Promise.reject(new Error(`The scene of ${page} has no cue ${name}.`)),
    file: (name, text) => terminal.write(name, text),
  }).finally(() => scene.stop?.());
  return { page, written, fresh };
}

async function playSeries(root: string, guides: readonly Guide[]): Promise<Played[]> {
  if (guides.length === 0) return [];
  const sandbox = await Sandbox.start({ openshift: true });
  const played: Played[] = [];
  try {
    for (const guide of guides) {
      played.push(await playGuide(root, sandbox, guide));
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
