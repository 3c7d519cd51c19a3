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

  const PRODUCT = ['shared', 'cli', 'functions', 'infra'].flatMap((folder) => filesIn(folder, '.ts'));
  const codeOf = (file) => read(file).replace(/\/\*.*?\*\/|\/\/[^\n]*/gs, '');

  /** These files and all that they import, types included. */
  function reachedFrom(files) {
    const reached = new Set(files);
    for (const file of reached)
      for (const to of PROJECT.test(file) ? importsOf(file) : []) reached.add(to.replace(/\.js$/, '.ts'));
    return [...reached];
  }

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

  /** The folders that the first column of a table in CONTRIBUTING.md names, row by row. */
  function rowsOf(heading) {
    const [, table] = read('CONTRIBUTING.md').split(new RegExp(`\\| ${heading} +\\|`));
    const rows = table.split('\n\n')[0].split('\n').slice(2);
    return rows.map((row) => [...row.split('|')[1].matchAll(/`([\w-]+)`/g)].map(([, name]) => name));
  }

  it.each([
    ['shared', 'Folder', Number.POSITIVE_INFINITY],
    ['shared/decide', 'In `decide/`', -1],
  ])('within %s point one way, as CONTRIBUTING.md says', (root, heading, depthOfTop) => {
    const rows = rowsOf(heading);
    const folderOf = (file) => relative(root, dirname(file)).split('/')[0];
    const depthOf = (file) => (folderOf(file) ? rows.findIndex((names) => names.includes(folderOf(file))) : depthOfTop);
    const files = filesIn(root, '.ts');
    expect([...new Set(files.map(folderOf))].filter(Boolean).sort()).toEqual(rows.flat().sort());
    const upward = files.flatMap((file) =>
      importsOf(file)
        .filter((to) => to.startsWith(`${root}/`) && folderOf(to) !== folderOf(file) && depthOf(to) <= depthOf(file))
        .map((to) => `${file} imports ${to}`),
    );
    expect(upward).toEqual([]);
  });

  it('of decide go through its entry or its facts', () => {
    const outside = PRODUCT.filter((file) => !file.startsWith('shared/decide/'));
    const imported = outside.flatMap(importsOf).filter((to) => to.startsWith('shared/decide/'));
    expect([...new Set(imported.filter((to) => !to.startsWith('shared/decide/facts/')))]).toEqual([
      'shared/decide/index.js',
    ]);
  });

  it('of decide() reach every file in its folder', () => {
    const reached = reachedFrom(['shared/decide/remediation.ts']);
    expect(filesIn('shared/decide', '.ts').filter((file) => !reached.includes(file))).toEqual([
      'shared/decide/index.ts',
    ]);
  });

  it('form no circle, not even of types', () => {
    const left = new Map(PRODUCT.map((file) => [file, importsOf(file).map((to) => to.replace(/\.js$/, '.ts'))]));
    // A file that imports none of the others, or that none of them imports, is in no circle.
    for (let size = 0; size !== left.size; ) {
      size = left.size;
      const imported = new Set([...left.values()].flat());
      for (const [file, imports] of left)
        if (!imported.has(file) || !imports.some((to) => left.has(to))) left.delete(file);
    }
    expect([...left.keys()]).toEqual([]);
  });

  it.each(['cli/run.ts', 'cli/commands/check.ts', 'cli/commands/roll.ts', 'cli/safe-drain/main.ts'])(
    'of %s leave the AWS SDK unloaded until AWS is called',
    (entry) => {
      const loaded = loadedWith(entry);
      expect(loaded).toContain('shared/kubernetes/answer.ts');
      expect([...loaded].filter((name) => /^@(aws|smithy)/.test(name))).toEqual([]);
    },
  );

  it('of pure code reach no adapter, no Node module and no clock', () => {
    const reached = reachedFrom(PRODUCT.filter((file) => /^shared\/(decide|targets|model)\/|\/pure\//.test(file)));
    const isAdapter = (to) =>
      /^(shared\/(kubernetes|openshift|aws|machines|observe)\/(?!pure)|shared\/wait|node:|@)/.test(to);
    expect(reached.filter(isAdapter)).toEqual([]);
    const usesWorld = (file) => /Date\.now|new Date\(\)|Math\.random|process\.|\bawait (?!import)/.test(codeOf(file));
    expect(reached.filter((file) => PROJECT.test(file) && usesWorld(file))).toEqual([]);
  });
});

it('has no exported name that means two things', () => {
  const names = filesIn('shared', '.ts').flatMap((file) =>
    [...read(file).matchAll(/^export (?:async )?(?:function|const|class|interface|type) (\w+)/gm)].map(
      ([, name]) => name,
    ),
  );
  expect(names.filter((name, index) => names.indexOf(name) !== index)).toEqual([]);
});
