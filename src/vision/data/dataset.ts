import { checkCount, InputError } from '../errors.js';

/** Left, top, right and bottom, in pixels. */
export type Box = readonly [number, number, number, number];

export type Size = readonly [width: number, height: number];

export interface LabelledBox {
  box: Box;
  /** A position in the data set's `classes`. */
  label: number;
  /** A region of many objects, or one marked difficult. It is not trained on, and a detection in it counts neither way. */
  crowd?: boolean;
}

export interface Detection extends LabelledBox {
  score: number;
}

/** An image's labels as its file has them, before it was scaled or turned. */
export interface OriginalLabels {
  /** `area` is the object's own, where the file gives that. */
  objects: readonly (LabelledBox & { area?: number })[];
  /** Takes a box in the sample's pixels to the file's coordinates. */
  place(box: Box): Box;
}

/** One upright image and what is in it. */
export interface Sample {
  /** The data set's own. A number too large for JavaScript is its digits. */
  id: number | string;
  width: number;
  height: number;
  /** Rows of red, green and blue. */
  pixels: Uint8Array;
  objects: LabelledBox[];
  /** For each pixel, 0 for the background, 1 + its label, or 255 to ignore it. */
  mask?: Uint8Array;
  /** The part that the image fills, from the top left, if the rest is padding. */
  content?: Size;
  original?: OriginalLabels;
}

export interface Dataset {
  readonly classes: readonly string[];
  /** Each class's id in a COCO file. */
  readonly categoryIds?: readonly (number | string)[];
  readonly length: number;
  /** What is doubtful in the files, but does not stop them from being used. */
  readonly warnings: readonly string[];
  /**
   * At its own size, or scaled into the top left of a black `canvas`. `into` is shared memory that the pixels may be put in.
   * A data set of your own may ignore both.
   */
  load(index: number, canvas?: Size, into?: Uint8Array): Promise<Sample>;
  /** An image's own size, if that is known without loading it. */
  sizeOf?(index: number): Size | undefined;
}

export const IGNORED = 255;

export const areaOf = ([left, top, right, bottom]: Box): number => (right - left) * (bottom - top);

export function overlapOf(a: Box, b: Box): number {
  const width = Math.min(a[2], b[2]) - Math.max(a[0], b[0]);
  const height = Math.min(a[3], b[3]) - Math.max(a[1], b[1]);
  return Math.max(0, width) * Math.max(0, height);
}

export const scaled = (box: Box, across: number, down: number): Box => [
  box[0] * across,
  box[1] * down,
  box[2] * across,
  box[3] * down,
];

export function cutTo([width, height]: Size, box: Box): Box {
  const within = (edge: number, side: number): number => Math.min(Math.max(edge, 0), side);
  return [within(box[0], width), within(box[1], height), within(box[2], width), within(box[3], height)];
}

export function itemAt<Item>(items: readonly Item[], index: number): Item {
  const item = items[index];
  if (item === undefined) throw new InputError(`There is no image ${index} in a data set of ${items.length}`);
  return item;
}

/** The images at `indices`, in that order. */
export function subset(dataset: Dataset, indices: readonly number[]): Dataset {
  const { classes, categoryIds, warnings } = dataset;
  return {
    classes,
    categoryIds,
    warnings,
    length: indices.length,
    load: async (index, ...rest) => dataset.load(itemAt(indices, index), ...rest),
    sizeOf: (index) => dataset.sizeOf?.(itemAt(indices, index)),
  };
}

/** Holds out `count` images, evenly spaced so that sorted data does not skew them. */
export function holdOut(dataset: Dataset, count: number): { training: Dataset; heldOut: Dataset } {
  const { length } = dataset;
  if (checkCount('the count to hold out', count, 0) > length)
    throw new InputError(`Cannot hold out ${count} of ${length} images`);
  const chosen = new Set(Array.from({ length: count }, (_, index) => Math.floor((index * length) / count)));
  const rest = Array.from({ length }, (_, index) => index).filter((index) => !chosen.has(index));
  return { training: subset(dataset, rest), heldOut: subset(dataset, [...chosen]) };
}

/** The same images, with their labels counted in `classes`, which must have every class of the data set. */
export function withClasses(dataset: Dataset, classes: readonly string[]): Dataset {
  if (JSON.stringify(classes) === JSON.stringify(dataset.classes)) return dataset;
  const labels = dataset.classes.map((name) => classes.lastIndexOf(name));
  const missing = dataset.classes.filter((_, label) => labels[label] === -1);
  if (missing.length > 0) throw new InputError(`The classes ${missing.join(', ')} are not among ${classes.join(', ')}`);
  const values = Uint8Array.from({ length: 256 }, (_, value) => 1 + (labels[value - 1] ?? value - 1));
  const relabelled = <Each extends LabelledBox>(objects: readonly Each[]): Each[] =>
    objects.map((object) => ({ ...object, label: labels[object.label] as number }));
  const { length, warnings, categoryIds } = dataset;
  return {
    classes,
    length,
    warnings,
    categoryIds: categoryIds && classes.map((_, label) => categoryIds[labels.indexOf(label)] ?? -1),
    sizeOf: (index) => dataset.sizeOf?.(index),
    async load(...given) {
      const { objects, mask, original, ...rest } = await dataset.load(...given);
      return {
        ...rest,
        objects: relabelled(objects),
        mask: mask?.map((value) => values[value] as number),
        original: original && { ...original, objects: relabelled(original.objects) },
      };
    },
  };
}
