import type { Row, Spread } from './measure.js';

const WIDTH = 720;
const BAR_AREA = 520;
const ROW_HEIGHT = 78;

/** A pair of bars for each race, on one scale. */
export function chart(rows: readonly Row[]): string {
  const races = rows.filter(({ figures }) => figures.kubectl) as (Row & {
    figures: { drainward: Spread; kubectl: Spread };
  })[];
  const longest = Math.max(...races.flatMap(({ figures }) => [figures.kubectl.median, figures.drainward.median]));
  const bar = (y: number, label: string, { median }: Spread, fill: string): string => {
    const width = Math.max(2, Math.round((median / longest) * BAR_AREA));
    return (
      `<text x="16" y="${y + 14}">${label}</text><rect x="100" y="${y}" width="${width}" height="18" rx="3" fill="${fill}"/>` +
      `<text x="${108 + width}" y="${y + 14}">${median.toFixed(1)} s</text>`
    );
  };
  const groups = races.map(({ work, figures }, index) => {
    const y = 28 + index * ROW_HEIGHT;
    return `<text x="16" y="${y}" font-weight="bold">${work}</text>${bar(y + 8, 'drainward', figures.drainward, '#1a7f64')}${bar(y + 30, 'kubectl', figures.kubectl, '#9aa4b2')}`;
  });
  const height = 16 + races.length * ROW_HEIGHT;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="13" fill="#1f2328">`,
    '<title>Median time to drain, drainward against kubectl drain</title>',
    `<rect width="${WIDTH}" height="${height}" fill="#fff"/>`,
    ...groups,
    '</svg>\n',
  ].join('\n');
}
