// A run's loss and scores as SVG, side by side.
import { escaped } from '../markup.js';

/** By name: steps, and the values there. */
export type Curves = Record<string, [step: number, value: number | null][]>;

const [WIDTH, HEIGHT, LEFT, TOP, GAP] = [380, 240, 56, 56, 84];
const COLOURS = ['#1f6fb2', '#d1600a', '#2c8c4a', '#8a4fb8'];

const text = (x: number, y: number, words: string, style = ''): string =>
  `<text x="${x}" y="${y}" ${style}>${escaped(words)}</text>`;

/** From 0 to at least `most`, in round steps. */
function ticksTo(most: number): number[] {
  const unit = 10 ** Math.floor(Math.log10(most / 5));
  const step = unit * ([1, 2, 5].find((factor) => 5 * factor * unit >= most) ?? 10);
  return Array.from({ length: Math.ceil(most / step - 1e-9) + 1 }, (_, index) => Number((index * step).toPrecision(6)));
}

function panel(left: number, curves: Curves, steps: number, highest: number): string {
  const ticks = ticksTo(highest);
  const top = ticks.at(-1) as number;
  const x = (step: number): number => Math.round(10 * (left + (WIDTH * step) / steps)) / 10;
  const y = (value: number): number => Math.round(10 * (TOP + HEIGHT * (1 - Math.min(value, top) / top))) / 10;
  const grid = ticks.map(
    (tick) =>
      `<path d="M${left} ${y(tick)}h${WIDTH}" stroke="#ddd"/>${text(left - 8, y(tick) + 4, `${tick}`, 'text-anchor="end"')}`,
  );
  const labels = ticksTo(steps)
    .filter((tick) => tick <= steps && Number.isInteger(tick))
    .map((tick) => text(x(tick), TOP + HEIGHT + 18, `${tick}`, 'text-anchor="middle"'));
  const lines = Object.entries(curves).map(([name, points], index) => {
    const colour = COLOURS[index % COLOURS.length];
    const places = points.flatMap(([step, value]) =>
      value === null || !Number.isFinite(value) ? [] : [[x(step), y(value)]],
    );
    const dots =
      places.length > 20 ? [] : places.map(([cx, cy]) => `<circle cx="${cx}" cy="${cy}" r="3" fill="${colour}"/>`);
    const legend = text(left + 130 * index, TOP - 10, name, `fill="${colour}" font-weight="bold"`);
    return `<polyline points="${places.join(' ')}" fill="none" stroke="${colour}" stroke-width="1.5"/>${dots.join('')}${legend}`;
  });
  return [...grid, ...labels, text(left + WIDTH / 2, TOP + HEIGHT + 36, 'step', 'text-anchor="middle"'), ...lines].join(
    '\n',
  );
}

export function chartOf(title: string, { loss = [], ...scores }: Curves, steps: number): string {
  const losses = loss
    .flatMap(([, value]) => (value !== null && Number.isFinite(value) ? [value] : []))
    .sort((a, b) => a - b);
  // The first few losses may be many times the rest, and would flatten them.
  const highest = losses[Math.floor(0.98 * (losses.length - 1))] || 1;
  const panels = [
    panel(LEFT, { loss }, steps, highest),
    ...(Object.keys(scores).length > 0 ? [panel(LEFT + WIDTH + GAP, scores, steps, 1)] : []),
  ];
  const size = `width="${panels.length * (WIDTH + GAP)}" height="${TOP + HEIGHT + 48}"`;
  const heading = text(LEFT, 22, title, 'font-size="15"');
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="12">\n<rect ${size} fill="white"/>\n${heading}\n${panels.join('\n')}\n</svg>\n`;
}
