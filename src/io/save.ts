import { arranged } from '../core/arrange.js';
import { checkOptions, checkRecord, checkTensor } from '../core/checks.js';
import { sizeOf } from '../core/dtype.js';
import { describe, fail, named } from '../core/errors.js';
import { runAfterReadTasks } from '../core/reading.js';
import { operation } from '../core/scope.js';
import type { AnyTensor } from '../core/tensor.js';
import { checkPath, type Path, writeAtomically } from './files.js';
import { encodeHeader, metadataKey } from './header.js';
import { chunkBytes } from './stored-tensors.js';

function snapshot(tensor: AnyTensor): Uint8Array[] {
  const source = arranged(tensor, tensor.dtype);
  const size = sizeOf(source.dtype);
  const chunks: Uint8Array[] = [];
  for (let done = 0; done < source.numel * size; done += chunkBytes) {
    const chunk = Buffer.allocUnsafe(Math.min(chunkBytes, source.numel * size - done));
    source.storage.download(chunk, source.offset * size + done);
    chunks.push(chunk);
  }
  return chunks;
}

function checkText(text: unknown, what: string): void {
  // A lone surrogate has no UTF-8 form, so other readers would refuse the file.
  if (typeof text !== 'string' || /\p{Surrogate}/u.test(text)) {
    fail('ARGUMENT', `expected ${what} to be a well-formed string, got ${describe(text)}`);
  }
}

/** A whole file, with the tensors' values as they are now. */
export function encodeFile(
  tensors: Readonly<Record<string, AnyTensor>>,
  metadata: Record<string, string>,
): Uint8Array[] {
  checkRecord(tensors, 'the tensors');
  checkRecord(metadata, 'metadata');
  for (const [key, value] of Object.entries(metadata)) {
    checkText(key, 'a metadata key');
    checkText(value, `metadata ${describe(key)}`);
  }
  const entries = Object.entries(tensors);
  for (const [name, tensor] of entries) {
    checkText(name, 'a name');
    checkTensor(tensor, describe(name));
    if (name === metadataKey) fail('ARGUMENT', `the format reserves the name ${metadataKey}`);
  }
  // Wide elements first leaves every tensor aligned, for readers that map the file.
  entries.sort(([, a], [, b]) => sizeOf(b.dtype) - sizeOf(a.dtype));
  const header = encodeHeader(entries, metadata);
  const chunks = entries.flatMap(([, tensor]) => operation('save', () => snapshot(tensor)));
  runAfterReadTasks();
  return [header, ...chunks];
}

/** Writes a safetensors file with the values as of this call. A save that fails or is killed leaves the previous file whole. */
export async function save(
  path: Path,
  tensors: Readonly<Record<string, AnyTensor>>,
  options?: { metadata?: Record<string, string> },
): Promise<void> {
  const [target, chunks] = named('io.save', () => {
    const { metadata = {} } = checkOptions(options, ['metadata']);
    return [checkPath(path), encodeFile(tensors, metadata)] as const;
  });
  await writeAtomically('io.save', target, chunks);
}
