// File access whose failures are HalfcoreErrors, and saves that are atomic.
import { randomUUID } from 'node:crypto';
import {
  accessSync,
  closeSync,
  constants,
  fchmodSync,
  fsyncSync,
  openSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { type FileHandle, open, realpath, rename, rm, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, fail, HalfcoreError, isError } from '../core/errors.js';

export type Path = string | URL;

/** Returns it as an absolute path. */
export function checkPath(path: unknown, expected = 'a path or a file URL'): string {
  if (path instanceof URL && path.protocol === 'file:') {
    try {
      return fileURLToPath(path);
    } catch (error) {
      fail('ARGUMENT', `${path.href} names no local file: ${(error as Error).message}`);
    }
  }
  if (typeof path === 'string' && path !== '') return resolve(path);
  return fail('ARGUMENT', `expected ${expected}, got ${describe(path)}`);
}

function fileError(op: string, action: string, path: string, cause: unknown): unknown {
  if (cause instanceof HalfcoreError || !isError(cause)) return cause;
  return new HalfcoreError('ARGUMENT', `${op}: cannot ${action} ${path}: ${cause.message}`, { cause });
}

export interface Reader {
  readonly size: number;
  /** @internal Gives a buffer with memory of its own. Left out of the declarations, which then need no Node types. */
  read(position: number, length: number): Promise<Buffer>;
  /** Throws a FORMAT error that names the op and the file. */
  refuse(reason: string): never;
}

const pastTheEnd = 'is truncated or damaged: it refers to bytes past its end';

export function readerOfBytes(bytes: Uint8Array, refuse: Reader['refuse']): Reader {
  const read = async (position: number, length: number): Promise<Buffer> => {
    if (position + length > bytes.length) refuse(pastTheEnd);
    const copy = Buffer.allocUnsafeSlow(length);
    copy.set(bytes.subarray(position, position + length));
    return copy;
  };
  return { size: bytes.length, read, refuse };
}

export async function withReader<T>(
  op: string,
  path: string | Uint8Array,
  use: (reader: Reader) => Promise<T>,
): Promise<T> {
  const refuse = (reason: string): never => {
    throw new HalfcoreError('FORMAT', `${op}: ${typeof path === 'string' ? path : 'the buffer'} ${reason}`);
  };
  if (typeof path !== 'string') return use(readerOfBytes(path, refuse));
  let file: FileHandle | undefined;
  try {
    // Before opening, as opening a pipe would wait for a writer.
    if (!(await stat(path)).isFile()) refuse('is not a regular file');
    const opened = await open(path);
    file = opened;
    const { size } = await opened.stat();
    const read = async (position: number, length: number): Promise<Buffer> => {
      if (position + length > size) refuse(pastTheEnd);
      const bytes = Buffer.allocUnsafeSlow(length);
      for (let done = 0; done < length; ) {
        const { bytesRead } = await opened.read(bytes, done, length - done, position + done);
        if (bytesRead === 0) refuse('was truncated while it was being read');
        done += bytesRead;
      }
      return bytes;
    };
    return await use({ size, read, refuse });
  } catch (error) {
    throw fileError(op, 'read', path, error);
  } finally {
    await file?.close();
  }
}

/** For a caller that has long work to do before it writes. */
export function checkWritable(op: string, path: string): void {
  try {
    accessSync(dirname(path), constants.W_OK);
  } catch (error) {
    throw fileError(op, 'write', path, error);
  }
}

function temporaryBeside(target: string): string {
  return join(dirname(target), `.${basename(target).slice(0, 48)}.${randomUUID().slice(0, 8)}.tmp`);
}

const mostBytesInWrite = 2 ** 30;

/** In few calls, as each needs a turn of the event loop, which a training loop may give only once a step. */
async function writeAll(file: FileHandle, chunks: readonly Uint8Array[]): Promise<void> {
  let rest = chunks.filter((chunk) => chunk.length > 0);
  while (rest.length > 0) {
    let bytes = 0;
    const batch = rest.filter((chunk, index) => {
      bytes += chunk.length;
      return index === 0 || bytes <= mostBytesInWrite;
    });
    let { bytesWritten } = await file.writev(batch);
    rest = rest.flatMap((chunk) => {
      const done = Math.min(bytesWritten, chunk.length);
      bytesWritten -= done;
      return done === chunk.length ? [] : [chunk.subarray(done)];
    });
  }
}

async function replaceFile(path: string, chunks: readonly Uint8Array[]): Promise<void> {
  // Through a symbolic link, and with the old file's permissions, as a plain write would.
  const target = await realpath(path).catch(() => path);
  const previous = await stat(target).catch(() => undefined);
  if (previous !== undefined && !previous.isFile()) throw new Error('it is not a regular file');
  const temporary = temporaryBeside(target);
  const file = await open(temporary, 'wx');
  try {
    try {
      if (previous !== undefined) await file.chmod(previous.mode);
      await writeAll(file, chunks);
      await file.sync();
    } finally {
      await file.close();
    }
    await rename(temporary, target);
  } catch (error) {
    await rm(temporary, { force: true });
    throw error;
  }
}

const lastWrites = new Map<string, Promise<void>>();

/** Whatever happens, `path` holds either its old contents or all the new. Writes to one path land in the order of their calls. */
export async function writeAtomically(op: string, path: string, chunks: readonly Uint8Array[]): Promise<void> {
  const write = (): Promise<void> => replaceFile(path, chunks);
  const writing = (lastWrites.get(path) ?? Promise.resolve()).then(write, write);
  lastWrites.set(path, writing);
  try {
    await writing;
  } catch (error) {
    throw fileError(op, 'write', path, error);
  } finally {
    if (lastWrites.get(path) === writing) lastWrites.delete(path);
  }
}

/** As `writeAtomically`, for a caller that nothing may overtake. */
export function writeAtomicallyNow(op: string, path: string, chunks: readonly Uint8Array[]): void {
  try {
    const previous = statSync(path, { throwIfNoEntry: false });
    if (previous !== undefined && !previous.isFile()) throw new Error('it is not a regular file');
    const target = previous === undefined ? path : realpathSync(path);
    const temporary = temporaryBeside(target);
    const file = openSync(temporary, 'wx');
    try {
      if (previous !== undefined) fchmodSync(file, previous.mode);
      for (const chunk of chunks) writeFileSync(file, chunk);
      fsyncSync(file);
      renameSync(temporary, target);
    } finally {
      closeSync(file);
      rmSync(temporary, { force: true });
    }
  } catch (error) {
    throw fileError(op, 'write', path, error);
  }
}
