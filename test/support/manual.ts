import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ROOT } from '../../scripts/bundles.js';

export const pagesIn = (root = ROOT) => [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync(join(root, 'docs'), { recursive: true })
    .filter((name) => name.endsWith('.md'))
    .map((name) => join('docs', name)),
];

/** The page's `sh` block that begins with these words. */
export const sampleOf = (page, start) =>
  new RegExp(`\`\`\`sh\n(${start}.*?)\`\`\``, 's').exec(readFileSync(join(ROOT, page), 'utf8'))[1];

const proseOf = (path) => readFileSync(path, 'utf8').replace(/^```.*?^```$/gms, '');

/** A page's anchors, as GitHub makes them from its headings. */
export const anchorsOf = (path) =>
  [...proseOf(path).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

/** Whether `page.md#anchor`, as a path from the root, leads anywhere. */
export function leadsSomewhere(link, root = ROOT) {
  const [file, anchor] = link.split('#');
  const path = join(root, file);
  return existsSync(path) && (anchor === undefined || anchorsOf(path).includes(anchor));
}

/** Every link of the manual, as a path from the root. */
export const linksIn = (root = ROOT) =>
  pagesIn(root).flatMap((page) =>
    [...proseOf(join(root, page)).matchAll(/\]\((?!https:)([^)]+)\)/g)].map(([, to]) => ({
      page,
      to: to.startsWith('#') ? page + to : join(dirname(page), to),
    })),
  );

export const brokenLinks = (root = ROOT) => linksIn(root).filter(({ to }) => !leadsSomewhere(to, root));
