/** Left, top, right and bottom, in pixels. */
export type Box = readonly [number, number, number, number];

export interface LabelledBox {
  box: Box;
  /** A position in the dataset's `classes`. */
  label: number;
  /** A region of many objects. It is not trained on, and a detection in it is neither right nor wrong. */
  crowd?: boolean;
}

/** One square image and what is in it. */
export interface Sample {
  size: number;
  /** Rows of red, green and blue. */
  pixels: Uint8Array;
  objects: LabelledBox[];
  /** For each pixel, 0 for the background, or 1 + its label. */
  mask?: Uint8Array;
}

export interface Dataset {
  readonly classes: readonly string[];
  readonly length: number;
  load(index: number): Promise<Sample>;
}

export const areaOf = ([left, top, right, bottom]: Box): number => (right - left) * (bottom - top);

export function overlapOf(a: Box, b: Box): number {
  const width = Math.min(a[2], b[2]) - Math.max(a[0], b[0]);
  const height = Math.min(a[3], b[3]) - Math.max(a[1], b[1]);
  return Math.max(0, width) * Math.max(0, height);
}

/** Holds out `count` samples, evenly spaced so that sorted data does not skew them. */
export function split(dataset: Dataset, count: number): { training: Dataset; heldOut: Dataset } {
  const { classes, length } = dataset;
  const chosen = new Set(Array.from({ length: count }, (_, index) => Math.floor((index * length) / count)));
  const rest = Array.from({ length }, (_, index) => index).filter((index) => !chosen.has(index));
  const subset = (indices: number[]): Dataset => ({
    classes,
    length: indices.length,
    load: (index) => dataset.load(indices[index] as number),
  });
  return { training: subset(rest), heldOut: subset([...chosen]) };
}

function mirrorRows(values: Uint8Array, size: number, channels: number): Uint8Array {
  const result = new Uint8Array(values.length);
  for (let row = 0; row < size * size; row += size) {
    for (let column = 0; column < size; column++) {
      const [from, to] = [(row + column) * channels, (row + size - 1 - column) * channels];
      for (let channel = 0; channel < channels; channel++) result[to + channel] = values[from + channel] as number;
    }
  }
  return result;
}

export function mirrored({ size, pixels, objects, mask }: Sample): Sample {
  const mirror = ([left, top, right, bottom]: Box): Box => [size - right, top, size - left, bottom];
  return {
    size,
    pixels: mirrorRows(pixels, size, 3),
    objects: objects.map((object) => ({ ...object, box: mirror(object.box) })),
    mask: mask && mirrorRows(mask, size, 1),
  };
}
