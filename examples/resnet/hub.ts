import { existsSync } from 'node:fs';
import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { InputError, messageOf } from '../common/errors.js';

/** An owner and a model. A name that ends as weight files do is a mistyped path. */
export const isHubName = (name: string): boolean =>
  /^\w[\w-]*\/\w[\w.-]*$/.test(name) && !/\.(safetensors|pt|pth|bin|ckpt)$/.test(name);

async function download(url: string, path: string): Promise<void> {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${response.status} ${response.statusText}`);
  const content = new Uint8Array(await response.arrayBuffer());
  await mkdir(dirname(path), { recursive: true });
  // Renamed only when whole, so that a broken download is never taken for the file.
  const partial = `${path}.${process.pid}.partial`;
  try {
    await writeFile(partial, content);
    await rename(partial, path);
  } finally {
    await rm(partial, { force: true });
  }
}

/** The path of one file of a model on the Hugging Face hub, downloaded the first time that it is asked for. */
export async function hubFile(model: string, file: string): Promise<string> {
  const path = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'halfcore', 'hub', model, file);
  if (existsSync(path)) return path;
  const url = `${process.env.HF_ENDPOINT || 'https://huggingface.co'}/${model}/resolve/main/${file}`;
  console.error(`Downloading ${url}`);
  await download(url, path).catch((error: Error) => {
    // fetch says only that it failed, and keeps the reason in its cause.
    throw new InputError(`Cannot download ${url}: ${messageOf(error.cause ?? error)}`, { cause: error });
  });
  return path;
}
