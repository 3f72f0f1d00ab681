// Finding a data set's files, wherever its tool put them.
import { existsSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join, parse, resolve } from 'node:path';
import { InputError, messageOf } from '../errors.js';
import { naturalOrder } from './text.js';

const DEEPEST = 5;
/** What archivers and editors leave behind. */
const CLUTTER = /^(\.|__MACOSX$|node_modules$|~\$)/;
const SPLIT_NAME = /^(train(ing|val)?|val(id|idation)?|test(ing)?)[\d_-]*$/i;

export const isImage = (path: string): boolean => /\.(png|jpe?g|jfif|webp|tiff?|gif|avif|bmp|heic)$/i.test(path);

/** The files under a folder, as paths from it with forward slashes. */
export async function listFiles(folder: string, depth = 0): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true }).catch((cause: unknown) => {
    throw new InputError(`${folder} cannot be read: ${messageOf(cause)}`, { cause });
  });
  const found: string[][] = [];
  for (const entry of entries.filter(({ name }) => !CLUTTER.test(name)).sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const path = join(folder, entry.name);
    const target = entry.isSymbolicLink() ? await stat(path).catch(() => entry) : entry;
    if (!target.isDirectory()) found.push([entry.name]);
    else if (depth < DEEPEST) found.push((await listFiles(path, depth + 1)).map((name) => `${entry.name}/${name}`));
  }
  return found.flat();
}

/** In one Unicode form, since macOS changes that of file names. */
export const withoutExtension = (path: string): string =>
  path.slice(0, path.length - parse(path).ext.length).normalize();

export const stemOf = (path: string): string => withoutExtension(parse(path).base);

/** The folder on a file's path that names a split, such as 'train' or 'val2017'. */
export const splitFolderOf = (file: string): string | undefined =>
  file
    .split('/')
    .slice(0, -1)
    .find((folder) => SPLIT_NAME.test(folder));

export const splitFoldersOf = (files: readonly string[]): string[] =>
  [...new Set(files.flatMap((file) => splitFolderOf(file) ?? []))].sort(naturalOrder);

/**
 * The file that a path from another machine means: the longest end of it that is in one of the folders. So
 * `C:\\upload\\3\\a.png` finds `a.png`.
 */
export function findFile(written: string, folders: readonly string[]): string | undefined {
  const parts = written.split(/[\\/]+/);
  for (const end of [written, ...parts.map((_, first) => parts.slice(first).join('/'))]) {
    for (const form of new Set([end, end.normalize('NFC'), end.normalize('NFD')])) {
      const path = folders.map((folder) => resolve(folder, form)).find(existsSync);
      if (path !== undefined && form !== '') return path;
    }
  }
  return undefined;
}
