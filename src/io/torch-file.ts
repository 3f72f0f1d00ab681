// The two containers of `torch.save`: a zip archive since PyTorch 1.6, and before that a series of pickles.
import { describe } from '../core/errors.js';
import type { Reader } from './files.js';
import { Unpickler } from './pickle.js';
import { largestHeader, type StoredTensor } from './stored-tensors.js';
import { type TorchStorage, tensorsInPickle, torchEnvironment } from './torch-objects.js';
import { readZip, type ZipEntry } from './zip.js';

/** Of the legacy format, as the first pickle spells it. */
const magicNumber = Buffer.from('6cfc9c46f9206aa85019', 'hex');
const countBytes = 8;

async function contentsOf({ bytes, open }: ZipEntry): Promise<Buffer> {
  const { reader, start } = await open();
  return reader.read(start, bytes);
}

/** One folder holds `data.pkl`, and each storage as `data/<key>`. */
export async function tensorsInTorchZip(reader: Reader): Promise<StoredTensor[]> {
  const { refuse } = reader;
  const entries = await readZip(reader);
  const names = [...entries.keys()];
  const pickleName =
    names.find((name) => /^([^/]*\/)?data\.pkl$/.test(name)) ??
    refuse(`is a zip archive that torch.save did not write: it holds ${describe(names.slice(0, 5))}; unpack it first`);
  const beside = (name: string): ZipEntry | undefined => entries.get(pickleName.replace(/data\.pkl$/, '') + name);
  if (beside('constants.pkl')) {
    refuse(
      "is TorchScript, which is code. In Python, torch.save(torch.jit.load(path).state_dict(), 'new.pth') takes its weights out",
    );
  }
  const byteOrder = beside('byteorder');
  if (byteOrder && byteOrder.bytes < 16 && String(await contentsOf(byteOrder)) === 'big')
    refuse('was saved on a big-endian machine');
  const pickle = beside('data.pkl') as ZipEntry;
  if (pickle.bytes > largestHeader) refuse(`has a pickle of ${pickle.bytes} bytes, over the limit of 100 MB`);

  const storages = new Map<string, TorchStorage>();
  const unpickler = new Unpickler(await contentsOf(pickle), torchEnvironment(reader, storages));
  const root = unpickler.next();
  for (const { key, bytes } of storages.values()) {
    const held = beside(`data/${key}`)?.bytes;
    if (held === undefined || held < bytes)
      refuse(`is damaged: storage ${describe(key)} needs ${bytes} bytes, and has ${held ?? 'none'}`);
  }
  return tensorsInPickle(root, unpickler.steps, reader, ({ key }) => (beside(`data/${key}`) as ZipEntry).open());
}

/** Five pickles: a magic number, a version, the machine, the object and the storages' keys. Then each storage's count and bytes. */
export async function tensorsInLegacyTorchFile(reader: Reader): Promise<StoredTensor[]> {
  const { size, read, refuse } = reader;
  const storages = new Map<string, TorchStorage>();
  const bytes = await read(0, Math.min(size, largestHeader));
  const unpickler = new Unpickler(bytes, torchEnvironment(reader, storages));
  if (!bytes.subarray(0, 32).includes(magicNumber)) {
    refuse('is a Python pickle that torch.save did not write; load it in Python, and save its tensors with torch.save');
  }
  const [, , , root, keys] = Array.from({ length: 5 }, () => unpickler.next());
  const starts = new Map<string, number>();
  let end = unpickler.position;
  for (const key of Array.isArray(keys) ? (keys as string[]) : []) {
    const storage = storages.get(key) ?? refuse(`is damaged: no tensor uses storage ${describe(key)}`);
    starts.set(key, end + countBytes);
    end += countBytes + storage.bytes;
  }
  if (starts.size < storages.size) refuse('is damaged: it lacks a storage that a tensor uses');
  if (end > size) refuse(`is truncated: its storages need ${end} bytes, and it has ${size}`);
  return tensorsInPickle(root, unpickler.steps, reader, async ({ key }) => ({
    reader,
    start: starts.get(key) as number,
  }));
}
