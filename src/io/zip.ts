// The entries of a zip archive, by way of yauzl, which is loaded on first use.
import { promisify } from 'node:util';
import { describe, HalfcoreError, isError } from '../core/errors.js';
import { type Reader, readerOfBytes } from './files.js';

export interface ZipEntry {
  /** When unpacked. */
  readonly bytes: number;
  open(): Promise<{ reader: Reader; start: number }>;
}

/** Deflate cannot shrink anything further. */
const bestRatio = 1032;

export async function readZip(reader: Reader): Promise<Map<string, ZipEntry>> {
  const { size, read, refuse } = reader;
  const [{ default: yauzl }, { inflateRaw }] = await Promise.all([import('yauzl'), import('node:zlib')]);
  const refuseDamaged = (error: unknown): never => {
    // Those of the file system, such as a failing disk, have a `syscall`.
    if (error instanceof HalfcoreError || !isError(error) || 'syscall' in error) throw error;
    return refuse(`is a truncated or damaged zip archive: ${error.message}`);
  };
  class Source extends yauzl.RandomAccessReader {
    override read(
      target: Buffer,
      offset: number,
      length: number,
      position: number,
      done: (error: Error | null) => void,
    ): void {
      read(position, length).then((bytes) => {
        bytes.copy(target, offset);
        setImmediate(done, null);
      }, done);
    }
  }

  const entries = new Map<string, ZipEntry>();
  try {
    const zip = await yauzl.fromRandomAccessReaderPromise(new Source(), size, { autoClose: false });
    let packedBytes = 0;
    for await (const entry of zip.eachEntry()) {
      const { fileName, compressedSize, uncompressedSize: bytes, compressionMethod } = entry;
      // Entries that overlap, or claim more than they can hold, would let a small file ask for any amount of memory.
      packedBytes += compressedSize;
      if (packedBytes > size || bytes > bestRatio * compressedSize)
        throw new Error('its entries claim more than it holds');
      if (entries.has(fileName)) throw new Error(`it has ${describe(fileName)} twice`);
      const open: ZipEntry['open'] = async () => {
        if (
          entry.isEncrypted() ||
          ![0, 8].includes(compressionMethod) ||
          (compressionMethod === 8 && bytes >= 2 ** 31)
        ) {
          refuse(
            `has ${describe(fileName)} encrypted or compressed in a way that torch.save does not use; zip it with -0`,
          );
        }
        const { fileDataStart } = await zip.readLocalFileHeaderPromise(entry, { minimal: true });
        if (compressionMethod === 0) return { reader, start: fileDataStart };
        const packed = await read(fileDataStart, compressedSize);
        const unpacked = await promisify(inflateRaw)(packed, { maxOutputLength: bytes + 1 });
        return { reader: readerOfBytes(unpacked, refuse), start: 0 };
      };
      entries.set(fileName, { bytes, open: () => open().catch(refuseDamaged) });
    }
  } catch (error) {
    refuseDamaged(error);
  }
  return entries;
}
