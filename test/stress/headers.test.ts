import fc from 'fast-check';
import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { safetensorsBytes, useFolder } from '../support/files.ts';

const settings = { numRuns: 400, seed: Number(process.env.HALFCORE_FUZZ_SEED ?? 1) };
const folder = useFolder();

const DATA = Uint8Array.from({ length: 44 }, (_, i) => i);
const header = () => ({
  __metadata__: { format: 'pt' },
  weight: { dtype: 'F32', shape: [2, 3], data_offsets: [0, 24] },
  count: { dtype: 'I64', shape: [], data_offsets: [24, 32] },
  half: { dtype: 'F16', shape: [4], data_offsets: [32, 40] },
  mask: { dtype: 'BOOL', shape: [1, 4], data_offsets: [40, 44] },
  none: { dtype: 'BF16', shape: [0, 4], data_offsets: [44, 44] },
});

/** A file either loads, as no more values than it has bytes, or gets a FORMAT error that names it. */
async function loads(bytes: Uint8Array): Promise<boolean> {
  const path = folder.write('mutant.safetensors', bytes);
  const outcome = await hc.io.load(path).catch((error) => error);
  if (outcome instanceof Error) {
    expect(outcome).toMatchObject({ name: 'HalfcoreError', code: 'FORMAT', message: expect.stringContaining(path) });
    return false;
  }
  expect(Object.values(outcome).reduce((count, tensor) => count + tensor.data().length, 0)).toBeLessThanOrEqual(
    bytes.length,
  );
  hc.dispose(outcome);
  return true;
}

const placesIn = (holder: object) =>
  Object.entries(holder).flatMap(([key, value]) => [
    [holder, key],
    ...(typeof value === 'object' ? placesIn(value) : []),
  ]);

test('the file that the mutations start from loads', async () => {
  expect(await loads(safetensorsBytes(header(), DATA))).toBe(true);
});

test('a header with any one field replaced loads or is refused', async () => {
  const replacement = fc.oneof(
    fc.integer({ min: -2, max: 50 }),
    fc.constantFrom(undefined, 0.5, 2 ** 31, 2 ** 32, 2 ** 53, 1e300, 'F64', 'U8', 'I32', 'F8_E4M3', '__proto__'),
    fc.array(fc.constantFrom(0, 1, 2, 4, 2 ** 24, 2 ** 40), { maxLength: 10 }),
    fc.jsonValue({ maxDepth: 2 }),
  );
  const property = fc.asyncProperty(fc.nat(), replacement, async (place, value) => {
    const mutant = header();
    const places = placesIn(mutant);
    const [holder, key] = places[place % places.length];
    holder[key] = value;
    await loads(safetensorsBytes(mutant, DATA));
  });
  await fc.assert(property, settings);
});

test('a file with bytes changed loads or is refused', async () => {
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(edits, async (changes) => {
    const bytes = safetensorsBytes(header(), DATA);
    for (const [position, value] of changes) bytes[position % bytes.length] = value;
    await loads(bytes);
  });
  await fc.assert(property, settings);
});

test('a file cut at any byte is refused', async () => {
  const bytes = safetensorsBytes(header(), DATA);
  for (let length = 0; length < bytes.length; length++) {
    expect(await loads(bytes.subarray(0, length)), `${length} bytes`).toBe(false);
  }
});
