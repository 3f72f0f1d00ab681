import { readFile } from 'node:fs/promises';
import { hubFile, readLines } from 'halfcore/vision';
import { InputError } from '../common/errors.js';

/** ImageNet's class names, in order. timm's repositories hold none, so they come from another model's. */
export async function imageNetLabels(): Promise<string[]> {
  const path = await hubFile('microsoft/resnet-50', 'config.json');
  const config: { id2label: Record<string, string> } = JSON.parse(await readFile(path, 'utf8'));
  return Object.values(config.id2label);
}

/** One name a line. The count must match, since one stray line would shift every name after it. */
export async function readLabels(path: string, classes: number): Promise<string[]> {
  const names = await readLines(path);
  if (names.length === classes) return names;
  throw new InputError(`${path} has ${names.length} names, one a line, but the model has ${classes} classes`);
}
