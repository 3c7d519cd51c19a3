import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { describe, expect, it } from 'vitest';
import { buildProgram } from '../cli/program.js';
import { ROOT } from '../scripts/bundles.js';
import { CLUSTER_KEYS } from '../shared/config/clusters.js';
import { configSchema, parseConfig } from '../shared/config/schema.js';
import { parseYaml } from '../shared/input/document.js';
import { CAUSE_KINDS } from '../shared/model/record.js';
import { PERMISSIONS } from '../shared/setup/permissions.js';
import { BLOCKER_KINDS } from './support/builders.js';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const filesIn = (folder, ending) =>
  readdirSync(join(ROOT, folder), { recursive: true })
    .filter((name) => name.endsWith(ending))
    .map((name) => join(folder, name));
/** The rows of a page's tables that begin with code, as lists of cells. */
const rows = (text) =>
  text
    .split('\n')
    .filter((line) => line.startsWith('| `'))
    .map((line) =>
      line
        .split('|')
        .slice(1, -1)
        .map((cell) => cell.trim().replaceAll('`', '')),
    );
const section = (page, heading) =>
  read(page)
    .split(/^#+ /m)
    .find((text) => text.startsWith(heading));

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

describe('the manual', () => {
  const program = buildProgram(() => {});
  const flags = (command) => command.options.map(({ long }) => long);

  it('has the commands and options of --help', () => {
    const usage = (command) => `${command.name()} ${command.usage().replace('[options]', '').trim()}`.trim();
    expect(rows(section('docs/commands.md', 'Commands')).map((row) => row.slice(0, 2))).toEqual(
      program.commands.map((command) => [usage(command), flags(command).join(' ')]),
    );
    expect(
      rows(section('docs/commands.md', 'Options of every'))
        .map(([flag]) => flag)
        .sort(),
    ).toEqual(flags(program).sort());
  });

  it('has the keys and defaults of the schema', () => {
    const keys = rows(section('docs/configuration.md', 'Keys'));
    expect(keys.map(([key]) => key)).toEqual(Object.keys(configSchema.shape));
    const defaults = keys.filter(([, value]) => value).map(([key, value]) => `${key}: ${value}`);
    expect(parseConfig(parseYaml(defaults.join('\n'), 'the manual'))).toEqual(parseConfig({}));
    expect(
      rows(read('docs/configuration.md'))
        .map(([key]) => key)
        .sort(),
    ).toEqual(CLUSTER_KEYS.toSorted());
    for (const [key] of keys) expect(read('infra/props.ts')).toMatch(new RegExp(`readonly ${key}\\??:`));
  });

  it('has every cause, blocker and permission', () => {
    expect(
      rows(read('docs/causes.md'))
        .map(([kind]) => kind)
        .sort(),
    ).toEqual(CAUSE_KINDS.toSorted());

    expect(
      rows(read('docs/blockers.md'))
        .map(([kind]) => kind)
        .sort(),
    ).toEqual(BLOCKER_KINDS.toSorted());
    expect(rows(section('docs/permissions.md', 'In the cluster'))).toEqual(
      PERMISSIONS.map(({ resource, name, verbs, why }) => [
        name ? `${resource} named ${name}` : resource,
        verbs.join(', '),
        why,
      ]),
    );
    for (const [action] of read('infra/permissions.ts').matchAll(
      /\b(ec2|autoscaling|states|events|secretsmanager):(?!ResourceTag)[A-Z]\w+/g,
    ))
      expect(read('docs/permissions.md')).toContain(`\`${action}\``);
  });

  it('links only to files that exist', () => {
    const links = ['README.md', 'CONTRIBUTING.md', ...filesIn('docs', '.md')].flatMap((page) =>
      [...read(page).matchAll(/\]\(([^)#]+)/g)].map(([, to]) => join(dirname(page), to)),
    );
    expect(links.filter((link) => !existsSync(join(ROOT, link)))).toEqual([]);
  });
});
