import sharp from 'sharp';
import type { Sample } from './dataset.js';
import type { Detection } from './metrics.js';

const TILE = 384;
const GAP = 6;
const COLUMNS = 4;
export const PICTURED_SAMPLES = 2 * COLUMNS;
const LEAST_SCORE_SHOWN = 0.4;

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

/** One image of the picture, and SVG to lay over it. */
export interface Tile {
  size: number;
  pixels: Uint8Array;
  overlay: string;
}

function caption(text: string, x: number, y: number, label: number): string {
  const width = 8 * text.length + 6;
  const left = Math.max(0, Math.min(x, TILE - width));
  const escaped = text.replace(/\p{Cc}/gu, ' ').replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`);
  return (
    `<rect x="${left}" y="${y}" width="${width}" height="17" fill="rgb(${colourOf(label)})"/>` +
    `<text x="${left + 3}" y="${y + 13}" font-family="monospace" font-size="13">${escaped}</text>`
  );
}

export function detectionTile({ size, pixels }: Sample, detections: Detection[], classes: readonly string[]): Tile {
  const marks = detections
    .filter(({ score }) => score >= LEAST_SCORE_SHOWN)
    .map(({ box, label, score }) => {
      const [left = 0, top = 0, right = 0, bottom = 0] = box.map((edge) => (edge * TILE) / size);
      const outline = `<path d="M${left} ${top}H${right}V${bottom}H${left}Z" fill="none" stroke="rgb(${colourOf(label)})" stroke-width="2"/>`;
      return outline + caption(`${classes[label]} ${score.toFixed(2)}`, left - 1, Math.max(0, top - 17), label);
    });
  return { size, pixels, overlay: marks.reverse().join('') };
}

/** Tints each pixel by its predicted class. */
export function maskTile({ size, pixels }: Sample, mask: Uint8Array, classes: readonly string[]): Tile {
  const tinted = Uint8Array.from(pixels, (level, index) => {
    const pixel = Math.floor(index / 3);
    const value = mask[pixel] as number;
    if (value === 0) return level;
    const brightness = Math.max(...pixels.subarray(3 * pixel, 3 * pixel + 3)) / 255;
    return (0.5 + 0.5 * brightness) * (colourOf(value - 1)[index % 3] as number);
  });
  const labels = [...new Set(mask)].filter((value) => value > 0).map((value) => value - 1);
  const legend = labels.sort((a, b) => a - b).map((label, row) => caption(`${classes[label]}`, 0, 17 * row, label));
  return { size, pixels: tinted, overlay: legend.join('') };
}

/** Writes the tiles as a grid, in a PNG. */
export async function writePicture(path: string, tiles: readonly Tile[]): Promise<void> {
  const extent = (count: number) => count * (TILE + GAP) - GAP;
  const layers = await Promise.all(
    tiles.map(async ({ size, pixels, overlay }, index) => {
      const place = { left: (index % COLUMNS) * (TILE + GAP), top: Math.floor(index / COLUMNS) * (TILE + GAP) };
      const image = sharp(pixels, { raw: { width: size, height: size, channels: 3 } });
      const scaled = await image
        .resize(TILE, TILE, { kernel: size < TILE ? 'nearest' : 'lanczos3' })
        .png()
        .toBuffer();
      const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="${TILE}" height="${TILE}">${overlay}</svg>`;
      return [scaled, Buffer.from(svg)].map((input) => ({ input, ...place }));
    }),
  );
  const [width, height] = [extent(Math.min(COLUMNS, tiles.length)), extent(Math.ceil(tiles.length / COLUMNS))];
  const canvas = sharp({ create: { width, height, channels: 3, background: 'white' } });
  await canvas.composite(layers.flat()).png().toFile(path);
}
