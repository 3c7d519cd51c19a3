import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { renderReport } from '../cli/output/report.js';
import { buildProgram } from '../cli/program.js';
import { GUIDES } from '../demo/guides/index.js';
import { ROOT } from '../scripts/bundles.js';
import { CLUSTER_KEYS, parseClusters } from '../shared/config/clusters.js';
import { configSchema, parseConfig } from '../shared/config/schema.js';
import { parseYaml } from '../shared/input/document.js';
import { CAUSE_KINDS } from '../shared/model/record.js';
import { METRICS } from '../shared/names.js';
import { PERMISSIONS } from '../shared/setup/permissions.js';
import { explainAll, sentence } from '../shared/text/blockers.js';
import { sectionFor } from '../shared/text/manual.js';
import { BLOCKER_KINDS } from './support/builders.js';
import { brokenLinks, leadsSomewhere, linksIn, pagesIn } from './support/manual.js';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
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

  it('has the keys and defaults of the schema', async () => {
    const keys = rows(section('docs/configuration.md', 'Keys'));
    expect(keys.map(([key]) => key)).toEqual(Object.keys(configSchema.shape));
    const defaults = keys.filter(([, value]) => value).map(([key, value]) => `${key}: ${value}`);
    expect(parseConfig(await parseYaml(defaults.join('\n'), 'the manual'))).toEqual(parseConfig({}));
    expect(
      rows(read('docs/configuration.md'))
        .map(([key]) => key)
        .sort(),
    ).toEqual(CLUSTER_KEYS.toSorted());
    for (const [key] of keys) expect(read('infra/props.ts')).toMatch(new RegExp(`readonly ${key}\\??:`));
  });

  it('lists every metric', () => {
    expect(section('docs/formats.md', 'Metrics').match(/(?<=`)[A-Z]\w+/g)).toEqual(Object.values(METRICS));
  });

  it('has every cause and permission', () => {
    expect(
      rows(section('docs/drains.md', 'Causes'))
        .map(([kind]) => kind)
        .sort(),
    ).toEqual(CAUSE_KINDS.toSorted());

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

  it('has a section for each blocker and each finding of check, and for nothing else', () => {
    const [, onlyOfCheck] = /kind: BlockerKind \| (.*);/.exec(read('shared/model/finding.ts'));
    const kinds = [...BLOCKER_KINDS, ...onlyOfCheck.match(/[\w-]+/g)];
    expect(
      read('docs/blockers.md')
        .match(/(?<=^### ).*/gm)
        .sort(),
    ).toEqual(kinds.toSorted());
    expect(kinds.map(sectionFor).filter((link) => !leadsSomewhere(link))).toEqual([]);
  });

  it("is named in a blocker's JSON, in its sentence and in a report", () => {
    const [blocker] = explainAll([{ kind: 'bare-pod', object: 'pod/shop/tool', since: 0 }], {}, 'a');
    const result = { target: 'a', outcome: 'blocked', blockers: [blocker], notes: [] };
    const style = { yellow: String, dim: String };
    expect(blocker.docs).toBe('docs/blockers.md#bare-pod');
    expect(sentence(blocker)).toContain('replace it. See docs/blockers.md#bare-pod. If the pod may be lost');
    expect(renderReport({ results: [result] }, style)).toContain('    See docs/blockers.md#bare-pod');
  });

  it('links only to files and headings that exist, and to every page', () => {
    expect(brokenLinks()).toEqual([]);
    expect(['docs/safety.md#no-such-heading', 'docs/no-such-page.md'].filter((to) => leadsSomewhere(to))).toEqual([]);
    const linked = new Set(['README.md', ...linksIn().map(({ to }) => to.split('#')[0])]);
    expect(pagesIn().filter((page) => !linked.has(page))).toEqual([]);
  });

  it('shows output only on pages that the sandbox plays', () => {
    expect(
      pagesIn()
        .filter((page) => /^```(console|text)$/m.test(read(page)))
        .sort(),
    ).toEqual(GUIDES.map(({ page }) => page).sort());
  });

  it('shows only configurations that can be used', async () => {
    const samples = pagesIn().flatMap((page) => read(page).match(/(?<=^```yaml\n).*?(?=^```$)/gms) ?? []);
    expect(samples).toHaveLength(3);
    for (const sample of samples) {
      const value = await parseYaml(sample, 'the manual');
      expect(() => (value.clusters ? parseClusters(value, 'the manual') : parseConfig(value))).not.toThrow();
    }
  });

  it('gives only commands and options that exist, even where it does not run them', () => {
    const lines = pagesIn().flatMap((page) =>
      [...read(page).matchAll(/(?:^|`|\| )drainward ([a-z]+)\b([^`|#\n]*)(`|$)/gm)]
        .filter(([line]) => line.startsWith('`') || / --?\w/.test(line))
        .map(([, name, rest]) => ({ page, name, used: rest.match(/(?<= )--[\w-]+/g) ?? [] })),
    );
    const isKnown = ({ name, used }) => {
      const command = program.commands.find((each) => each.name() === name);
      return command && used.every((flag) => [...flags(command), ...flags(program)].includes(flag));
    };
    expect(lines.length).toBeGreaterThan(10);
    expect(lines.filter((line) => !isKnown(line))).toEqual([]);
  });
});
