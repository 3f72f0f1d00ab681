import { figureOf, type Result } from './targets.js';

const COLOURS = { float32: '#8a93a3', float16: '#1f6feb', bfloat16: '#d9822b' };
const [WIDTH, LEFT, RIGHT, TOP, BAR, GAP] = [780, 150, 56, 64, 12, 10];

/** Bars of speed-up on a logarithmic axis, growing from 1×. */
export function chartOf(title: string, results: Result[]): string {
  const powers = results.map((result) => Math.log2(result.value));
  const [low, high] = [Math.floor(Math.min(0, ...powers)), Math.ceil(Math.max(1, ...powers))];
  const xOf = (value: number) => Math.round(LEFT + ((Math.log2(value) - low) / (high - low)) * (WIDTH - LEFT - RIGHT));
  const text = (x: number, y: number, content: string, more = '') => `<text x="${x}" y="${y}"${more}>${content}</text>`;
  const box = (x: number, y: number, width: number, fill: string) =>
    `<rect x="${x}" y="${y}" width="${width}" height="${BAR - 1}" fill="${fill}"/>`;

  const bars: string[] = [];
  let y = TOP;
  for (const label of new Set(results.map((result) => result.label))) {
    const members = results.filter((result) => result.label === label);
    bars.push(text(LEFT - 10, y + (members.length * BAR) / 2 + 4, label, ' text-anchor="end"'));
    for (const result of members) {
      const [start, end] = [xOf(Math.min(1, result.value)), xOf(Math.max(1, result.value))];
      bars.push(box(start, y, end - start, COLOURS[result.dtype ?? 'float32']));
      bars.push(text(end + 4, y + BAR - 2, figureOf(result), ' font-size="11"'));
      y += BAR;
    }
    y += GAP;
  }

  const grid = Array.from({ length: high - low + 1 }, (_, step) => 2 ** (low + step)).flatMap((value) => [
    `<path d="M${xOf(value)} ${TOP - 6}V${y}" stroke="${value === 1 ? '#24292f' : '#d8dee4'}"/>`,
    text(xOf(value), y + 16, `${value}×`, ' text-anchor="middle"'),
  ]);
  const legend = Object.entries(COLOURS).flatMap(([dtype, colour], place) => [
    box(LEFT + 100 * place, 36, BAR, colour),
    text(LEFT + 100 * place + 18, 46, dtype),
  ]);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + 28}" font-family="sans-serif" font-size="13" fill="#24292f">`,
    `<title>${title}</title>`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(12, 22, title, ' font-weight="bold"'),
    ...legend,
    ...grid,
    ...bars,
    '</svg>\n',
  ].join('\n');
}
