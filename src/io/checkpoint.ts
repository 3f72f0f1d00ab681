import { checkOptions, checkRecord, isRecord } from '../core/checks.js';
import { describe, fail, named } from '../core/errors.js';
import { stringify } from '../core/heap.js';
import { type RandomState, randomState, setRandomState } from '../core/random.js';
import { operation } from '../core/scope.js';
import type { AnyTensor } from '../core/tensor.js';
import { gatherJson, onFirstRank } from '../dist/exchange.js';
import { joinedWorld } from '../dist/world.js';
import { checkPath, type Path, type Reader, withReader, writeAtomically, writeAtomicallyNow } from './files.js';
import { readHeader, tensorsOf } from './header.js';
import { loadAll, type Stateful } from './load-all.js';
import { encodeFile } from './save.js';
import { decodeTree, encodeTree } from './state-tree.js';
import { readTensors } from './stored-tensors.js';

export type { Stateful };

const formatVersion = 1;
const versionKey = 'halfcore.checkpoint';
const contentsKey = 'halfcore.contents';

interface Contents {
  objects: Record<string, unknown>;
  /** One for each rank. */
  random: RandomState[];
  extra: unknown;
}

function checkObjects(objects: Readonly<Record<string, Stateful>>): [string, Stateful][] {
  checkRecord(objects, 'the objects');
  const entries = Object.entries(objects);
  for (const [name, object] of entries) {
    if (typeof object?.stateDict !== 'function' || typeof object.loadStateDict !== 'function') {
      fail('ARGUMENT', `expected ${name} to have stateDict and loadStateDict, got ${describe(object)}`);
    }
  }
  return entries;
}

function encodeCheckpoint(objects: Readonly<Record<string, Stateful>>, extra: unknown): () => Uint8Array[] {
  const tensors = new Map<string, AnyTensor>();
  const states = checkObjects(objects).map(([name, object]) => [name, encodeTree(object.stateDict(), name, tensors)]);
  const { seed, counter } = randomState();
  const contents = stringify(
    {
      objects: Object.fromEntries(states),
      extra: extra === undefined ? undefined : encodeTree(extra, 'extra'),
      random: gatherJson('io.saveCheckpoint', { seed: String(seed), counter }),
    },
    'the states and extra',
  );
  return () =>
    encodeFile(Object.fromEntries(tensors), { [versionKey]: String(formatVersion), [contentsKey]: contents });
}

/**
 * Saves each object's state, the random state, and JSON `extra` in one safetensors file, atomically and as of this call.
 * Under `dist` every rank calls it, and rank 0 writes its own objects with all the ranks' random states.
 */
export async function saveCheckpoint(
  path: Path,
  objects: Readonly<Record<string, Stateful>>,
  options?: { extra?: unknown },
): Promise<void> {
  const op = 'io.saveCheckpoint';
  const target = named(op, () => checkPath(path));
  const chunks = operation(op, () => {
    const readOut = encodeCheckpoint(objects, checkOptions(options, ['extra']).extra);
    if (joinedWorld() === undefined) return readOut();
    // After an await, the ranks could not know which of their next collectives would come first.
    onFirstRank(`the end of ${op}`, () => writeAtomicallyNow(op, target, readOut()));
    return undefined;
  });
  if (chunks !== undefined) await writeAtomically(op, target, chunks);
}

function parseContents(metadata: Record<string, string>, { refuse }: Reader): Contents {
  const version = metadata[versionKey] ?? refuse('holds tensors but is not a checkpoint; io.load reads it');
  if (version !== String(formatVersion)) {
    refuse(
      `has checkpoint format version ${version}, and this halfcore reads up to ${formatVersion}; upgrade halfcore`,
    );
  }
  try {
    const { objects, random, extra } = JSON.parse(metadata[contentsKey] ?? '') as Record<string, unknown>;
    const states = (random as { seed: string; counter: number }[]).map(({ seed, counter }) => ({
      seed: BigInt(seed),
      counter,
    }));
    const isState = ({ seed, counter }: RandomState): boolean =>
      BigInt.asUintN(64, seed) === seed && Number.isSafeInteger(counter) && counter >= 0;
    if (isRecord(objects) && states.length > 0 && states.every(isState)) return { objects, random: states, extra };
  } catch {
    // Reported below.
  }
  return refuse(`has damaged ${contentsKey} metadata`);
}

/**
 * Restores the named objects and the random state, so that a resumed run continues bit for bit, and returns `extra`.
 * The file may hold more objects than are asked for. Nothing changes when it throws.
 */
export async function loadCheckpoint<Extra = unknown>(
  path: Path,
  objects: Readonly<Record<string, Stateful>>,
): Promise<Extra> {
  const op = 'io.loadCheckpoint';
  const [source, wanted] = named(op, () => [checkPath(path), checkObjects(objects)] as const);
  const { loads, random, extra } = await withReader(op, source, async (reader) => {
    const header = await readHeader(reader);
    const contents = parseContents(header.metadata, reader);
    for (const [name] of wanted.filter(([each]) => !Object.hasOwn(contents.objects, each))) {
      named(op, () =>
        fail('ARGUMENT', `${source} has no object '${name}'; it has ${Object.keys(contents.objects).join(', ')}`),
      );
    }
    const stored = tensorsOf(header, reader).filter((tensor) => wanted.some(([name]) => tensor.name.startsWith(name)));
    const tensors = await readTensors(op, stored, 'cpu');
    const findTensor = (name: string): AnyTensor =>
      tensors.get(name) ?? reader.refuse(`lacks its tensor ${describe(name)}`);
    const decode = (node: unknown): unknown => decodeTree(node, findTensor, reader.refuse);
    const decoded = wanted.map(([name, object]) => ({ name, object, state: decode(contents.objects[name]) }));
    return { loads: decoded, random: contents.random, extra: decode(contents.extra) };
  });
  // The loaded tensors are left to the garbage collector, as an object of the user's may keep its own.
  loadAll(op, loads);
  // A rank that the saved job did not have still draws numbers of its own from rank 0's state.
  setRandomState(random[joinedWorld()?.rank ?? 0] ?? (random[0] as RandomState));
  return extra as Extra;
}
