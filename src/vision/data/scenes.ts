import { Random } from '../random.js';
import { areaOf, type Box, type Dataset, type LabelledBox, overlapOf, type Sample } from './dataset.js';

interface Kind {
  name: string;
  /** For a point in the object's box, with both coordinates from -1 to 1. */
  covers(u: number, v: number): boolean;
  /** The pattern, for a square of 2×2 pixels. */
  isShaded(column: number, row: number): boolean;
}

const KINDS: readonly Kind[] = [
  { name: 'disc', covers: (u, v) => u * u + v * v <= 1, isShaded: () => false },
  { name: 'block', covers: () => true, isShaded: (_, row) => row % 2 === 0 },
  { name: 'wedge', covers: (u, v) => 2 * Math.abs(u) <= v + 1.15, isShaded: (column) => column % 2 === 0 },
  {
    name: 'cross',
    covers: (u, v) => Math.min(Math.abs(u), Math.abs(v)) <= 0.4,
    isShaded: (column, row) => (column + row) % 2 === 0,
  },
];

const MOST_OBJECTS = 5;
/** The smallest object's side, as a share of the image's. The largest is four times that. */
const SMALLEST = 0.15;
/** The share of an object's box that those in front may cover. */
const MOST_HIDDEN = 0.35;

function randomBox(random: Random, size: number): Box {
  const side = SMALLEST * size * 4 ** random.between(0, 1);
  const stretch = 1.25 ** random.between(-1, 1);
  const [width, height] = [Math.ceil(side * stretch), Math.ceil(side / stretch)];
  const [left, top] = [random.below(size - width + 1), random.below(size - height + 1)];
  return [left, top, left + width, top + height];
}

/** From back to front. */
function arrange(random: Random, size: number): LabelledBox[] {
  const objects: LabelledBox[] = [];
  const wanted = 1 + random.below(MOST_OBJECTS);
  for (let attempt = 0; objects.length < wanted && attempt < 50; attempt++) {
    const box = randomBox(random, size);
    const hidden = objects.reduce((sum, inFront) => sum + overlapOf(box, inFront.box), 0);
    if (hidden <= MOST_HIDDEN * areaOf(box)) objects.unshift({ box, label: random.below(KINDS.length) });
  }
  return objects;
}

function paintBackground(random: Random, size: number): Uint8Array {
  const pixels = new Uint8Array(size * size * 3);
  for (let channel = 0; channel < 3; channel++) {
    const [base, across, down] = [random.between(20, 60), random.between(-20, 20), random.between(-20, 20)];
    for (let y = 0; y < size; y++) {
      for (let x = 0; x < size; x++) {
        pixels[(y * size + x) * 3 + channel] = base + (across * (x - size / 2) + down * (y - size / 2)) / size;
      }
    }
  }
  return pixels;
}

/** Any hue, whatever the class, and brighter than the background. */
function randomColour(random: Random): number[] {
  const colour = [0, 1, 2].map(() => random.between(30, 240));
  colour[random.below(3)] = random.between(190, 240);
  return colour;
}

function drawScene(id: number, size: number): Sample {
  const random = new Random(id);
  const pixels = paintBackground(random, size);
  const mask = new Uint8Array(size * size);
  const objects = arrange(random, size);
  for (const { box, label } of objects) {
    const [left, top, right, bottom] = box;
    const { covers, isShaded } = KINDS[label] as Kind;
    const colour = randomColour(random);
    for (let y = top; y < bottom; y++) {
      for (let x = left; x < right; x++) {
        if (!covers((2 * (x - left) + 1) / (right - left) - 1, (2 * (y - top) + 1) / (bottom - top) - 1)) continue;
        const light = isShaded((x - left) >> 1, (y - top) >> 1) ? 0.6 : 1;
        for (let c = 0; c < 3; c++) pixels[(y * size + x) * 3 + c] = light * (colour[c] as number);
        mask[y * size + x] = 1 + label;
      }
    }
  }
  for (let index = 0; index < pixels.length; index += 3) {
    const grain = random.below(16);
    for (let c = 0; c < 3; c++) pixels[index + c] = (pixels[index + c] as number) + grain;
  }
  return { id, width: size, height: size, pixels, objects, mask };
}

/** Scenes of overlapping shapes, with boxes and masks. Each is drawn when it is asked for, and is the same each time. */
export function drawnScenes(size: number, length = 50_000): Dataset {
  return {
    classes: KINDS.map(({ name }) => name),
    length,
    warnings: [],
    load: async (index) => drawScene(index, size),
  };
}
