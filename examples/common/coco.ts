import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { areaOf, type Box, type Dataset, type LabelledBox } from './dataset.js';
import { InputError, messageOf } from './errors.js';
import { Faults, fitted, type ImageFile, inspectImage, readSquare } from './images.js';
import { readText } from './text.js';

type Fields = Readonly<Record<string, unknown>>;
type Id = number | string;

interface Entry {
  file: ImageFile;
  objects: LabelledBox[];
}

const show = (value: unknown): string => JSON.stringify(value) ?? 'missing';
const isFields = (value: unknown): value is Fields => typeof value === 'object' && value !== null;
const isId = (value: unknown): value is Id => typeof value === 'string' || Number.isFinite(value);

/** Python writes NaN and Infinity bare. As text they parse, and the box that holds one can be named. */
function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    const quoted = text.replace(/(?<=[[,:]\s*)(NaN|-?Infinity)(?=\s*[,\]}])/g, '"$1"');
    if (quoted === text) throw error;
    return JSON.parse(quoted);
  }
}

async function readLists(path: string): Promise<Record<'images' | 'annotations' | 'categories', Fields[]>> {
  const text = await readText(path);
  let document: unknown;
  try {
    document = parseJson(text);
  } catch (error) {
    throw new InputError(`${path} cannot be read as a COCO-format JSON file: ${messageOf(error).replace(/\s+/g, ' ')}`);
  }
  const list = (name: string, least: number): Fields[] => {
    const items = isFields(document) ? document[name] : undefined;
    if (!Array.isArray(items) || !items.every(isFields)) {
      throw new InputError(`${path} is not in the COCO format: '${name}' should be a list of objects`);
    }
    if (items.length < least) throw new InputError(`${path} has no ${name}`);
    return items;
  };
  return { images: list('images', 1), annotations: list('annotations', 0), categories: list('categories', 1) };
}

/** In the order of their ids, which may have gaps. Ids are compared as text, as tools mix 7 and "7". */
function byId(items: Fields[], kind: string, faults: Faults): Map<string, Fields> {
  const found = new Map<string, Fields>();
  for (const [position, item] of items.entries()) {
    if (!isId(item.id)) faults.add(`the ${kind} at position ${position} has no id`);
    else if (found.has(String(item.id))) faults.add(`${kind} id ${show(item.id)} is used twice`);
    else found.set(String(item.id), item);
  }
  const { compare } = new Intl.Collator('en', { numeric: true });
  return new Map([...found].sort(([a], [b]) => compare(a, b)));
}

function locateImage({ id, file_name, width, height }: Fields, folders: string[]): Promise<ImageFile> {
  if (typeof file_name !== 'string' || file_name === '') throw new InputError(`image ${show(id)} has no file_name`);
  const paths = folders.flatMap((folder) =>
    [file_name, file_name.replaceAll('\\', '/')].map((n) => resolve(folder, n)),
  );
  const path = paths.find(existsSync);
  if (path === undefined) throw new InputError(`image ${show(id)}, ${file_name}, is not in ${folders.join(' or ')}`);
  const labelled = { width: Number(width), height: Number(height) };
  return inspectImage(path, labelled.width > 0 && labelled.height > 0 ? labelled : undefined);
}

/** The box, cut to the image, or what is wrong with it. */
function parseBox(bbox: unknown, file: ImageFile): Box | string {
  const numbers = Array.isArray(bbox)
    ? bbox.map((each) => (typeof each === 'string' && each.trim() ? +each : each))
    : [];
  if (numbers.length !== 4 || !numbers.every(Number.isFinite)) return 'is not four numbers: x, y, width and height';
  const [x, y, width, height] = numbers as [number, number, number, number];
  if (width < 0 || height < 0) return 'has a negative size';
  if (x > file.width || y > file.height || x + width < 0 || y + height < 0) {
    return `lies outside the ${file.width}×${file.height} image`;
  }
  return [Math.max(0, x), Math.max(0, y), Math.min(file.width, x + width), Math.min(file.height, y + height)];
}

/**
 * Opens a COCO-format file, and checks every image's header and every box. Images are looked for in `imageFolder`, or
 * else beside the file and in `images` beside it.
 */
export async function openCoco(path: string, size: number, imageFolder?: string): Promise<Dataset> {
  const lists = await readLists(path);
  const [faults, empty] = [new Faults(path), new Faults(path)];
  const categories = byId(lists.categories, 'category', faults);
  const labels = new Map([...categories.keys()].map((id, label) => [id, label]));
  const images = byId(lists.images, 'image', faults);
  const folders = imageFolder === undefined ? [dirname(path), join(dirname(path), 'images')] : [imageFolder];
  const entries = new Map(
    await faults.survey([...images], async ([id, image]): Promise<[string, Entry]> => {
      return [id, { file: await locateImage(image, folders), objects: [] }];
    }),
  );

  for (const [position, { id, image_id, category_id, bbox, iscrowd }] of lists.annotations.entries()) {
    const name = isId(id) ? `annotation ${show(id)}` : `the annotation at position ${position}`;
    const [entry, label] = [entries.get(String(image_id)), labels.get(String(category_id))];
    if (!images.has(String(image_id))) faults.add(`${name}: its image_id, ${show(image_id)}, is not among the images`);
    if (label === undefined) faults.add(`${name}: its category_id, ${show(category_id)}, is not among the categories`);
    if (entry === undefined || label === undefined) continue;
    const box = parseBox(bbox, entry.file);
    const subject = () => `${name} of ${entry.file.path}: its bbox, ${show(bbox)},`;
    if (typeof box === 'string') faults.add(`${subject()} ${box}`);
    else if (areaOf(box) === 0) empty.add(`${subject()} has no area in the image`);
    else entry.objects.push({ box, label, crowd: /^(1|true)$/i.test(String(iscrowd)) });
  }
  faults.throwIfAny();
  empty.warn('has boxes that are left out');

  const ordered = [...entries.values()];
  return {
    classes: Array.from(categories, ([id, { name }]) => (isId(name) && String(name).trim()) || id),
    length: ordered.length,
    async load(index) {
      const { file, objects } = ordered[index] as Entry;
      const [width, height] = fitted(file, size);
      const [across, down] = [width / file.width, height / file.height];
      const scale = (box: Box): Box => [box[0] * across, box[1] * down, box[2] * across, box[3] * down];
      const pixels = await readSquare(file, size, 'linear');
      return { size, pixels, objects: objects.map((object) => ({ ...object, box: scale(object.box) })) };
    },
  };
}
