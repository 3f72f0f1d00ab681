import { basename, dirname, join } from 'node:path';
import { InputError, messageOf } from '../errors.js';
import { type Contents, checkImages, type Source, sizeIfGiven, type WrittenImage } from './entries.js';
import { findFile, splitFolderOf, stemOf } from './files.js';
import type { Findings } from './findings.js';
import { type Fields, isFields, naturalOrder, numberOf, readText } from './text.js';

type Id = number | string;

const show = (value: unknown): string => JSON.stringify(value) ?? 'missing';
const isId = (value: unknown): value is Id => typeof value === 'string' || Number.isFinite(value);

/** Such ids, as from a time stamp, would be rounded to their neighbours. */
const LARGE_ID = /("(?:image_|category_)?id"\s*:\s*)(\d{16,})(?=\s*[,}])/g;
/** Python writes these bare. As text they parse, and the box that holds one can be named. */
const NOT_FINITE = /(?<=[[,:]\s*)(NaN|-?Infinity)(?=\s*[,\]}])/g;

function parseJson(written: string): unknown {
  const text = written.replace(LARGE_ID, (all, key, digits) =>
    Number.isSafeInteger(+digits) ? all : `${key}"${digits}"`,
  );
  try {
    return JSON.parse(text);
  } catch {
    return JSON.parse(text.replace(NOT_FINITE, '"$1"'));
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
function byId(items: Fields[], kind: string, findings: Findings): Map<string, Fields> {
  const found = new Map<string, Fields>();
  for (const [position, item] of items.entries()) {
    if (!isId(item.id)) findings.fault(`the ${kind} at position ${position} has no id`);
    else if (found.has(String(item.id))) findings.fault(`${kind} id ${show(item.id)} is used twice`);
    else found.set(String(item.id), item);
  }
  return new Map([...found].sort(([a], [b]) => naturalOrder(a, b)));
}

/** Roboflow adds a category that only names the project. */
function withoutUnusedRoot(categories: Fields[], annotations: Fields[]): Fields[] {
  const isUnusedRoot = (root: Fields): boolean =>
    root.supercategory === 'none' &&
    categories.some((other) => other !== root && other.supercategory === root.name) &&
    !annotations.some(({ category_id }) => String(category_id) === String(root.id));
  return categories.filter((category) => !isUnusedRoot(category));
}

/** 'train2017' for `instances_train2017.json`, and 'valid' for `valid/_annotations.coco.json`. */
const splitOf = (file: string): string => splitFolderOf(file) ?? stemOf(file).replace(/^(instances|annotations)_/, '');

/** Where the images of COCO's own layout, CVAT's, Label Studio's, FiftyOne's and Roboflow's lie. */
function usualFolders(path: string): string[] {
  const [folder, split] = [dirname(path), splitOf(basename(path))];
  const root = /^annotations$/i.test(basename(folder)) ? dirname(folder) : folder;
  return [...new Set([folder, ...[`images/${split}`, 'images', split, 'data', ''].map((name) => join(root, name))])];
}

function locateImages(images: Map<string, Fields>, folders: string[], findings: Findings): Map<string, WrittenImage> {
  const [located, namesByPath] = [new Map<string, WrittenImage>(), new Map<string, string>()];
  for (const [key, { id, file_name: name, width, height }] of images) {
    const path = typeof name === 'string' ? findFile(name, folders) : undefined;
    const other = path && namesByPath.get(path);
    if (typeof name !== 'string' || name === '') findings.fault(`image ${show(id)} has no file_name`);
    else if (path === undefined)
      findings.fault(`image ${show(id)}, ${name}, is not in ${folders.slice(0, 3).join(' or ')}`);
    else if (other && other !== name)
      findings.fault(`${other} and ${name} are not where they say, and only one can be ${path}`);
    else {
      namesByPath.set(path, name);
      located.set(key, { id: id as Id, path, size: sizeIfGiven(numberOf(width), numberOf(height)), boxes: [] });
    }
  }
  return located;
}

async function readCoco(path: string, imageFolder: string | undefined, findings: Findings): Promise<Contents> {
  const lists = await readLists(path);
  const categories = byId(withoutUnusedRoot(lists.categories, lists.annotations), 'category', findings);
  const labels = new Map([...categories.keys()].map((id, label) => [id, label]));
  const images = byId(lists.images, 'image', findings);
  const located = locateImages(images, imageFolder === undefined ? usualFolders(path) : [imageFolder], findings);

  for (const [position, annotation] of lists.annotations.entries()) {
    const { id, image_id, category_id, bbox, iscrowd, area, attributes } = annotation;
    const name = (): string => (isId(id) ? `annotation ${show(id)}` : `the annotation at position ${position}`);
    const [image, label] = [located.get(String(image_id)), labels.get(String(category_id))];
    if (!images.has(String(image_id)))
      findings.fault(`${name()}: its image_id, ${show(image_id)}, is not among the images`);
    if (label === undefined)
      findings.fault(`${name()}: its category_id, ${show(category_id)}, is not among the categories`);
    if (image === undefined || label === undefined) continue;
    const describe = (): string => `${name()} of ${image.path}: its bbox, ${show(bbox)},`;
    const numbers = Array.isArray(bbox) ? bbox.map(numberOf) : [];
    if (numbers.length !== 4 || !numbers.every(Number.isFinite)) {
      findings.fault(`${describe()} is not four numbers: x, y, width and height`);
      continue;
    }
    const [x, y, width, height] = numbers as [number, number, number, number];
    image.boxes.push({
      box: [x, y, x + width, y + height],
      label,
      crowd: /^(1|true)$/i.test(String(iscrowd)),
      area: numberOf(area) >= 0 ? numberOf(area) : undefined,
      rotation: numberOf(isFields(attributes) ? attributes.rotation : annotation.rotation),
      describe,
    });
  }
  return {
    classes: Array.from(categories, ([id, { name }]) => (isId(name) && String(name).trim()) || id),
    categoryIds: Array.from(categories.values(), ({ id }) => id as Id),
    entries: await checkImages([...located.values()], findings),
  };
}

export function cocoFile(path: string, imageFolder?: string): Source {
  return { splits: [], read: (_, findings) => readCoco(path, imageFolder, findings) };
}

/** A folder with a JSON file for each split. */
export function cocoFolder(root: string, files: readonly string[], imageFolder?: string): Source | undefined {
  const documents = files.filter((file) => /\.json$/i.test(file));
  // Beside its boxes, COCO itself has files of captions and of keypoints.
  const preferred = [/(^|\/)instances_[^/]*$/, /coco|annotations|result|labels/i, /./]
    .map((pattern) => documents.filter((file) => pattern.test(file)))
    .find(({ length }) => length > 0);
  if (preferred === undefined) return undefined;
  const splits = preferred.map(splitOf);
  return {
    splits,
    read(split, findings) {
      const [file, ...others] = preferred.filter((each) => split === undefined || splitOf(each) === split);
      if (others.length > 0) {
        const shown = [file, ...others].slice(0, 5).join(', ');
        throw new InputError(
          `${root} has several JSON files (${shown}). If they are COCO's, name a split or one file.`,
        );
      }
      return readCoco(join(root, file as string), imageFolder, findings);
    },
  };
}
