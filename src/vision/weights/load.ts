import { existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as hc from 'halfcore';
import { type Fields, isFields, readText } from '../data/text.js';
import { InputError, messageOf } from '../errors.js';
import { hubFile, isHubName } from './hub.js';

/** The hub's name for them, and a saved run's. */
const WEIGHT_FILES = ['model.safetensors', 'weights.safetensors'] as const;

/** The file for a path, a model's or a run's folder, or a hub name such as `timm/resnet18.a1_in1k`. */
export async function weightsFile(source: string): Promise<string> {
  if (!existsSync(source)) {
    if (isHubName(source)) return hubFile(source, WEIGHT_FILES[0]);
    throw new InputError(`${source} is neither a file nor a name such as timm/resnet18.a1_in1k`);
  }
  if (!statSync(source).isDirectory()) return source;
  return WEIGHT_FILES.map((name) => join(source, name)).find(existsSync) ?? join(source, WEIGHT_FILES[0]);
}

/** The config.json that goes with a model's weights, if it has one. */
export async function readConfig(source: string): Promise<Fields> {
  const path = existsSync(source)
    ? join(dirname(await weightsFile(source)), 'config.json')
    : await hubFile(source, 'config.json');
  if (!existsSync(path)) return {};
  const text = await readText(path);
  try {
    const config: unknown = JSON.parse(text);
    return isFields(config) ? config : {};
  } catch (cause) {
    throw new InputError(`${path} cannot be read as JSON: ${messageOf(cause)}`, { cause });
  }
}

/** A config's class names, or else the classes' numbers. */
export function classNamesIn({ id2label }: Fields, count: number): string[] {
  return Array.from({ length: count }, (_, label) =>
    String((isFields(id2label) ? id2label[label] : undefined) ?? `class ${label}`),
  );
}

/** Gives `use` a source's tensors, and frees them afterwards. `what` is what they should be, for the error. */
export async function withState<Result>(
  source: string,
  what: string,
  use: (state: hc.nn.StateDict) => Result | Promise<Result>,
): Promise<Result> {
  let state: hc.nn.StateDict = {};
  try {
    state = await hc.io.load(await weightsFile(source));
    return await use(state);
  } catch (cause) {
    const isOurs = cause instanceof InputError || (cause instanceof hc.HalfcoreError && cause.code !== 'OUT_OF_MEMORY');
    if (!isOurs) throw cause;
    throw new InputError(`The weights in ${source} cannot be loaded as ${what}: ${messageOf(cause)}`, { cause });
  } finally {
    hc.dispose(state);
  }
}

/** The tensor whose key ends so, since a wrapped model's keys have a prefix. */
export function tensorNamed(state: hc.nn.StateDict, name: string): hc.Tensor {
  const found = Object.entries(state).find(([key]) => key === name || key.endsWith(`.${name}`));
  if (found === undefined) throw new InputError(`it has no ${name}`);
  return found[1].as('float');
}

/** How many of `<prefix>.0`, `<prefix>.1` and so on a state has. */
export function countOf(state: hc.nn.StateDict, prefix: string): number {
  const numbers = Object.keys(state).flatMap((key) => `.${key}`.split(`.${prefix}.`)[1]?.match(/^\d+/) ?? []);
  return new Set(numbers).size;
}

/** Loads all but the tensors whose keys match `head`, which stay as they are. */
export function loadWithoutHead(model: hc.nn.Module, state: hc.nn.StateDict, head?: RegExp): void {
  const [own, given] = [model.stateDict(), state].map((tensors) => Object.entries(tensors)) as [
    [string, hc.Tensor][],
    [string, hc.Tensor][],
  ];
  const unwrapped = given.map(([key, tensor]) => [key.replace(/^((module|_orig_mod)\.)+/, ''), tensor] as const);
  model.loadStateDict(
    Object.fromEntries([...unwrapped.filter(([key]) => !head?.test(key)), ...own.filter(([key]) => head?.test(key))]),
  );
}

/**
 * Loads a state dict from a path, a folder or the hub. Returns the names of the tensors that it left as they were because
 * their first dim differs, as a head's does for other classes. Any other mismatch is an error.
 */
export function loadWeights(model: hc.nn.Module, source: string): Promise<string[]> {
  return withState(source, 'this model', (loaded) => {
    const kept = Object.entries(model.stateDict()).filter(
      ([name, { shape }]) => `${loaded[name]?.shape ?? shape}` !== `${shape}`,
    );
    const isHead = ([name, { shape }]: (typeof kept)[number]) =>
      `${loaded[name]?.shape.slice(1)}` === `${shape.slice(1)}`;
    model.loadStateDict({ ...loaded, ...Object.fromEntries(kept.filter(isHead)) });
    return kept.map(([name]) => name);
  });
}
