import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { describe, expect, it } from 'vitest';
import { ROOT } from '../scripts/bundles.js';
import { loadedWith } from './support/imports.js';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const filesIn = (folder, ending) =>
  readdirSync(join(ROOT, folder), { recursive: true })
    .filter((name) => name.endsWith(ending))
    .map((name) => join(folder, name));

describe('imports', () => {
  const importsOf = (file) =>
    [...read(file).matchAll(/(?:from |import\()'([^']+)'/g)].map(([, to]) =>
      to.startsWith('.') ? relative(ROOT, join(ROOT, dirname(file), to)) : to,
    );
  const PROJECT = /^(shared|functions|cli|infra|sandbox|demo|bench|test|scripts)\//;

  it.each([
    ['shared', /^shared\//],
    ['functions', /^(functions|shared)\//],
    ['cli', /^(cli|shared)\//],
    ['infra', /^(infra\/|shared\/(config\/|input\/|printable|time|names|deployed-names|errors|events\/types))/],
    ['sandbox', /^sandbox\//],
  ])('of %s point only where the layout allows', (folder, allowed) => {
    const edges = filesIn(folder, '.ts').flatMap((file) =>
      importsOf(file)
        .filter((to) => PROJECT.test(to))
        .map((to) => ({ file, to })),
    );
    expect(edges.length).toBeGreaterThan(0);
    expect(edges.filter(({ to }) => !allowed.test(to))).toEqual([]);
  });

  it('within shared point one way, from the hosts down to the model', () => {
    const layers = [
      ['deployed'],
      ['commands'],
      ['setup'],
      ['sweep'],
      ['intake'],
      ['reconcile'],
      ['guards'],
      ['observe'],
      ['machines', 'aws'],
      ['openshift'],
      ['kubernetes'],
      ['events'],
      ['text'],
      ['decide'],
      ['model'],
      ['config'],
      ['input'],
    ];
    const folderOf = (file) => dirname(file).split('/')[1];
    const depthOf = (file) =>
      folderOf(file) ? layers.findIndex((names) => names.includes(folderOf(file))) : layers.length;
    const files = filesIn('shared', '.ts');
    expect(files.filter((file) => depthOf(file) < 0)).toEqual([]);
    const upward = files.flatMap((file) =>
      importsOf(file)
        .filter((to) => to.startsWith('shared/') && folderOf(to) !== folderOf(file) && depthOf(to) <= depthOf(file))
        .map((to) => `${file} imports ${to}`),
    );
    expect(upward).toEqual([]);
  });

  it('form no circle, not even of types', () => {
    const files = ['shared', 'cli', 'functions', 'infra'].flatMap((folder) => filesIn(folder, '.ts'));
    const left = new Map(files.map((file) => [file, importsOf(file).map((to) => to.replace(/\.js$/, '.ts'))]));
    // A file that imports none of the others, or that none of them imports, is in no circle.
    for (let size = 0; size !== left.size; ) {
      size = left.size;
      const imported = new Set([...left.values()].flat());
      for (const [file, imports] of left)
        if (!imported.has(file) || !imports.some((to) => left.has(to))) left.delete(file);
    }
    expect([...left.keys()]).toEqual([]);
  });

  it.each(['cli/run.ts', 'cli/commands/fleet.ts', 'cli/safe-drain/main.ts'])(
    'of %s leave the AWS SDK unloaded until AWS is called',
    (entry) => {
      const loaded = loadedWith(entry);
      expect(loaded).toContain('shared/kubernetes/client.ts');
      expect([...loaded].filter((name) => /^@(aws|smithy)/.test(name))).toEqual([]);
    },
  );

  it('of a decision reach no adapter, no Node module and no clock', () => {
    const files = [...filesIn('shared/decide', '.ts'), ...filesIn('shared/model', '.ts')];
    expect(
      files
        .flatMap(importsOf)
        .filter((to) => /^(shared\/(kubernetes\/|openshift\/|aws\/|wait|deployed-names)|node:|@)/.test(to)),
    ).toEqual([]);
    expect(files.filter((file) => /Date\.now|new Date\(\)|Math\.random|\bawait\b/.test(read(file)))).toEqual([]);
  });
});
