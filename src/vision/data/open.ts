import { stat } from 'node:fs/promises';
import { checkOptions, InputError, messageOf } from '../errors.js';
import { canvasOf, labelsOnCanvas, maskOnCanvas } from './canvas.js';
import { cocoFile, cocoFolder } from './coco.js';
import { type Dataset, itemAt, type Sample, type Size } from './dataset.js';
import { decodeInto } from './decoder.js';
import type { Entry, Source } from './entries.js';
import { listFiles } from './files.js';
import { Findings } from './findings.js';
import { inspectImage, readPixels } from './images.js';
import { maskFolder } from './masks.js';
import { vocFolder } from './voc.js';
import { yoloFile, yoloFolder } from './yolo.js';

export interface OpenOptions {
  /** The folder of the images, if it is not where the format has it. */
  images?: string;
  /** One of the data set's own, such as 'train'. By default, all the images. */
  split?: string;
  /** Which to read from a folder that has both. By default, boxes. */
  labels?: 'boxes' | 'masks';
}

const FORMS = {
  boxes: 'a COCO JSON file, or a folder of COCO, Pascal VOC or YOLO labels',
  masks: 'a folder with images/ and masks/ in it',
};

async function recognise(path: string, options: OpenOptions): Promise<Source> {
  checkOptions('openDataset', options, ['images', 'split', 'labels']);
  const { images, labels } = options;
  const found = await stat(path).catch((cause: unknown) => {
    throw new InputError(`${path} cannot be read: ${messageOf(cause)}`, { cause });
  });
  if (!found.isDirectory() && labels !== 'masks')
    return /\.ya?ml$/i.test(path) ? yoloFile(path, images) : cocoFile(path, images);
  const files = found.isDirectory() ? await listFiles(path) : [];
  const formats = { boxes: [vocFolder, yoloFolder, cocoFolder], masks: [maskFolder] };
  // A stray JSON file, as of a tool's settings, must not hide a folder of masks.
  const hasCoco = files.some((file) => /(coco|instances|annotations)[^/]*\.json$/i.test(file));
  const unasked = [vocFolder, yoloFolder, ...(hasCoco ? [cocoFolder, maskFolder] : [maskFolder, cocoFolder])];
  for (const format of labels === undefined ? unasked : formats[labels]) {
    const source = await format(path, files, images);
    if (source !== undefined) return source;
  }
  throw new InputError(`${path} should be ${labels ? FORMS[labels] : `${FORMS.boxes}, or ${FORMS.masks}`}`);
}

/** The names of a data set's own splits, if it has any. */
export async function splitsOf(path: string, options: Omit<OpenOptions, 'split'> = {}): Promise<string[]> {
  return [...(await recognise(path, options)).splits];
}

/** 'val' also finds 'valid', 'Validation' and 'val2017'. */
function matchSplit(asked: string, { splits }: Source, path: string): string {
  const plain = (name: string): string => name.toLowerCase().replace(/(ing|id|idation)?[\d_-]*$/, '');
  const [match, ...others] = splits.includes(asked)
    ? [asked]
    : new Set(splits.filter((name) => plain(name) === plain(asked) && !/\d/.test(asked)));
  if (match !== undefined && others.length === 0) return match;
  throw new InputError(`${path} has no split '${asked}': it has ${splits.length > 0 ? splits.join(', ') : 'none'}`);
}

async function loadEntry(
  { id, file, objects, original, readMask }: Entry,
  canvas?: Size,
  into?: Uint8Array,
): Promise<Sample> {
  const own = {
    id,
    width: file.size[0],
    height: file.size[1],
    objects: objects.map((object) => ({ ...object })),
    original,
  };
  const size = canvas ? canvasOf(canvas) : file.size;
  const [pixels, mask] = await Promise.all([
    into ? decodeInto(file, size, into) : readPixels(file, size),
    readMask?.().then((labels) => maskOnCanvas(labels, file.size, size)),
  ]);
  return { ...(canvas ? labelsOnCanvas(own, size) : own), pixels, mask };
}

/**
 * Opens a COCO JSON file, or a COCO, Pascal VOC, YOLO or images-and-masks folder. It decodes every image and checks every
 * label first, and throws one `InputError` that names the faults.
 */
export async function openDataset(path: string, options: OpenOptions = {}): Promise<Dataset> {
  const [source, findings] = [await recognise(path, options), new Findings(path)];
  const split = options.split === undefined ? undefined : matchSplit(options.split, source, path);
  const { classes, categoryIds, entries } = await source.read(split, findings);
  findings.throwIfFaulty();
  if (entries.length === 0) throw new InputError(`${path} has no images${split ? ` in its split '${split}'` : ''}`);
  if (classes.length === 0) throw new InputError(`${path} has no objects, so there is nothing to learn`);
  return {
    classes,
    categoryIds,
    length: entries.length,
    warnings: findings.warnings,
    load: async (index, ...rest) => loadEntry(itemAt(entries, index), ...rest),
    sizeOf: (index) => itemAt(entries, index).file.size,
  };
}

/**
 * One photo, from its path or its file's bytes, as a sample with no labels: upright, and at its own size or scaled into
 * the top left of a black `canvas`.
 */
export async function readImage(source: string | Uint8Array, canvas?: Size): Promise<Sample> {
  const file = await inspectImage(source);
  return loadEntry({ id: file.path, file, objects: [] }, canvas);
}
