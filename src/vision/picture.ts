import { type Detection, IGNORED, type Sample, type Size } from './data/dataset.js';
import { fitted } from './data/images.js';
import { escaped } from './markup.js';
import { loadSharp } from './peers.js';

/** The longer side of an image in a grid, and the range of that of an image alone. */
const [TILE, SMALLEST_ALONE, LARGEST_ALONE] = [384, 384, 1333];
const GAP = 6;
const COLUMNS = 4;

const PALETTE = [
  [255, 214, 10],
  [64, 224, 255],
  [255, 110, 199],
  [124, 252, 80],
  [255, 150, 60],
  [190, 160, 255],
  [255, 255, 255],
] as const;
const colourOf = (label: number) => PALETTE[label % PALETTE.length] as readonly number[];

/** One image of a picture, with what is drawn on it. */
export interface Tile {
  sample: Pick<Sample, 'width' | 'height' | 'pixels' | 'content'>;
  /** SVG, for when the sample is enlarged by `zoom` and is then `width` wide. */
  overlay(zoom: number, width: number): string;
}

function caption(text: string, [x, y]: Size, label: number, room: number): string {
  const width = 8 * text.length + 6;
  const left = Math.max(0, Math.min(x, room - width));
  return (
    `<rect x="${left}" y="${y}" width="${width}" height="17" fill="rgb(${colourOf(label)})"/>` +
    `<text x="${left + 3}" y="${y + 13}" font-family="monospace" font-size="13">${escaped(text)}</text>`
  );
}

/** Outlines and names the detections whose score is at least `threshold`. */
export function detectionTile(
  sample: Sample,
  detections: readonly Detection[],
  classes: readonly string[],
  threshold = 0.4,
): Tile {
  const shown = detections.filter(({ score }) => score >= threshold).reverse();
  const overlay = (zoom: number, room: number): string =>
    shown
      .map(({ box, label, score }) => {
        const [left = 0, top = 0, right = 0, bottom = 0] = box.map((edge) => edge * zoom);
        const outline = `<path d="M${left} ${top}H${right}V${bottom}H${left}Z" fill="none" stroke="rgb(${colourOf(label)})" stroke-width="2"/>`;
        return (
          outline + caption(`${classes[label]} ${score.toFixed(2)}`, [left - 1, Math.max(0, top - 17)], label, room)
        );
      })
      .join('');
  return { sample, overlay };
}

/** Tints each pixel by its class in the mask. */
export function maskTile(sample: Sample, mask: Uint8Array, classes: readonly string[]): Tile {
  const { pixels } = sample;
  const isClass = (value: number): boolean => value > 0 && value !== IGNORED;
  const tinted = Uint8Array.from(pixels, (level, index) => {
    const pixel = Math.floor(index / 3);
    const value = mask[pixel] as number;
    if (!isClass(value)) return level;
    const brightness = Math.max(...pixels.subarray(3 * pixel, 3 * pixel + 3)) / 255;
    return (0.5 + 0.5 * brightness) * (colourOf(value - 1)[index % 3] as number);
  });
  const labels = [...new Set(mask)]
    .filter(isClass)
    .map((value) => value - 1)
    .sort((a, b) => a - b);
  const overlay = (_: number, room: number): string =>
    labels.map((label, row) => caption(`${classes[label]}`, [0, 17 * row], label, room)).join('');
  return { sample: { ...sample, pixels: tinted }, overlay };
}

/** Writes a PNG of one tile, or of several in a grid. Padding is left out. */
export async function writePicture(path: string, tiles: readonly Tile[]): Promise<void> {
  const sharp = await loadSharp();
  const drawn = await Promise.all(
    tiles.map(async ({ sample: { width, height, pixels, content = [width, height] }, overlay }) => {
      const side = tiles.length > 1 ? TILE : Math.min(Math.max(...content, SMALLEST_ALONE), LARGEST_ALONE);
      const size = fitted(content, [side, side]);
      const zoom = size[0] / content[0];
      const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="${size[0]}" height="${size[1]}">${overlay(zoom, size[0])}</svg>`;
      const input = await sharp(pixels, { raw: { width, height, channels: 3 } })
        .extract({ left: 0, top: 0, width: content[0], height: content[1] })
        .resize(...size, { fit: 'fill', kernel: zoom >= 3 ? 'nearest' : 'lanczos3' })
        .composite([{ input: Buffer.from(svg) }])
        .png()
        .toBuffer();
      return { input, size };
    }),
  );
  const [across = 0, down = 0] = ([0, 1] as const).map(
    (axis) => GAP + Math.max(...drawn.map(({ size }) => size[axis])),
  );
  const [width, height] = [
    across * Math.min(COLUMNS, tiles.length) - GAP,
    down * Math.ceil(tiles.length / COLUMNS) - GAP,
  ];
  const layers = drawn.map(({ input }, index) => ({
    input,
    left: (index % COLUMNS) * across,
    top: Math.floor(index / COLUMNS) * down,
  }));
  await sharp({ create: { width, height, channels: 3, background: 'white' } })
    .composite(layers)
    .png()
    .toFile(path);
}
