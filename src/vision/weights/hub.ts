// Downloads from the Hugging Face hub, into the cache that its Python client also uses.
import { createHash } from 'node:crypto';
import { createWriteStream, existsSync } from 'node:fs';
import { mkdir, readFile, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { InputError, messageOf } from '../errors.js';
import { loadHubClient } from '../peers.js';
import { Progress } from '../progress.js';

const MEGABYTE = 1e6;
const [ANSWER_SECONDS, LONGEST_ANSWER_SECONDS] = [10, 3600];
const MOST_REDIRECTS = 3;

/** An owner and a model. A name that ends as weight files do is a mistyped path. */
export const isHubName = (name: string): boolean =>
  /^\w[\w-]*\/\w[\w.-]*$/.test(name) && !/\.(safetensors|pt|pth|bin|ckpt|json)$/.test(name);

const isOn = (name: string): boolean => /^(1|on|yes|true)$/i.test(process.env[name] ?? '');
const textOf = (path: string): Promise<string | undefined> =>
  readFile(path, 'utf8').then(
    (text) => text.trim(),
    () => undefined,
  );

async function findToken(): Promise<string | undefined> {
  const { HF_TOKEN, HUGGING_FACE_HUB_TOKEN, HF_TOKEN_PATH, HF_HOME, XDG_CACHE_HOME } = process.env;
  const home = HF_HOME || join(XDG_CACHE_HOME || join(homedir(), '.cache'), 'huggingface');
  return (
    HF_TOKEN?.trim() ||
    HUGGING_FACE_HUB_TOKEN?.trim() ||
    (await textOf(HF_TOKEN_PATH || join(home, 'token'))) ||
    undefined
  );
}

/** A proxy's sign-in page comes with status 200. */
const fetchNoPages: typeof fetch = async (...request) => {
  const response = await fetch(...request);
  if (response.ok && response.headers.get('content-type')?.startsWith('text/html')) {
    throw new Error('a web page came instead, perhaps one to sign in to this network');
  }
  return response;
};

interface RemoteFile {
  commit: string;
  etag: string;
  size: number;
}

/** By a HEAD request, as the Python client asks: that is what mirrors answer in full. */
async function describe(url: URL, token: string | undefined, redirects = MOST_REDIRECTS): Promise<RemoteFile> {
  const seconds = Math.min(Number(process.env.HF_HUB_ETAG_TIMEOUT), LONGEST_ANSWER_SECONDS) || ANSWER_SECONDS;
  const { status, headers } = await fetchNoPages(url, {
    method: 'HEAD',
    // The hub's own answer names the commit, and the store that it redirects to does not.
    redirect: 'manual',
    headers: { 'accept-encoding': 'identity', ...(token && { authorization: `Bearer ${token}` }) },
    signal: AbortSignal.timeout(1000 * seconds),
  });
  if (status === 401 || status === 403)
    throw new Error('the model does not exist, or needs an HF_TOKEN that may read it');
  if (status >= 400)
    throw new Error(status === 404 ? 'there is no such model or file' : `it answers with status ${status}`);
  const next = status >= 300 ? new URL(headers.get('location') ?? '', url) : undefined;
  if (next?.origin === url.origin && redirects > 0) return describe(next, token, redirects - 1);

  const commit = headers.get('x-repo-commit') ?? '';
  const etag = (headers.get('x-linked-etag') ?? headers.get('etag') ?? '').replace(/^W\/|"/g, '');
  const size = Number(headers.get('x-linked-size') ?? headers.get('content-length') ?? Number.NaN);
  // Both become names of files.
  if (/^\w+$/.test(commit) && /^[\w-]+$/.test(etag) && size >= 0) return { commit, etag, size };
  throw new Error("its answer is not a hub's, with a commit, a tag and a size");
}

/** It gets its name only when it is whole and right, so that a broken download is never taken for the file. */
async function store(blob: Blob, etag: string, path: string, label: string): Promise<void> {
  const megabytes = Math.floor(blob.size / MEGABYTE);
  const progress =
    megabytes > 0 && !isOn('HF_HUB_DISABLE_PROGRESS_BARS') ? new Progress(`${label}, MB`, megabytes) : undefined;
  const hash = createHash('sha256');
  async function* checked(): AsyncGenerator<Uint8Array> {
    let bytes = 0;
    for await (const chunk of blob.stream()) {
      hash.update(chunk);
      bytes += chunk.length;
      progress?.update(Math.min(megabytes - 1, Math.floor(bytes / MEGABYTE)));
      yield chunk;
    }
    if (bytes !== blob.size) throw new Error(`${bytes} of its ${blob.size} bytes arrived`);
    // A large file's tag is its hash.
    if (/^[\da-f]{64}$/.test(etag) && hash.digest('hex') !== etag)
      throw new Error('what arrived does not have its hash');
    progress?.update(megabytes);
  }
  const partial = `${path}.${process.pid}.incomplete`;
  await mkdir(dirname(path), { recursive: true });
  try {
    await pipeline(checked, createWriteStream(partial));
    await rename(partial, path);
  } finally {
    await rm(partial, { force: true });
  }
}

async function download(model: string, file: string, hubUrl: string, folder: string): Promise<string> {
  const [{ downloadFile }, token] = [await loadHubClient(), await findToken()];
  const url = `${hubUrl}/${model}/resolve/main/${file}`;
  const { commit, etag, size } = await describe(new URL(url), token);
  const [stored, pointer] = [join(folder, 'blobs', etag), join(folder, 'snapshots', commit, file)];
  if (existsSync(pointer)) return pointer;
  if (!existsSync(stored)) {
    const request = { repo: model, path: file, accessToken: token, fetch: fetchNoPages };
    const blob = await downloadFile({ ...request, downloadInfo: { url, etag, size } });
    await store(blob as Blob, etag, stored, `Downloading ${model}`);
  }
  for (const made of [dirname(pointer), join(folder, 'refs')]) await mkdir(made, { recursive: true });
  // Renamed into place, since other ranks may be doing the same.
  await symlink(relative(dirname(pointer), stored), `${pointer}.${process.pid}`);
  await rename(`${pointer}.${process.pid}`, pointer);
  await writeFile(join(folder, 'refs/main'), commit);
  return pointer;
}

/**
 * The path of one file of a model on the hub, which is downloaded unless the cache has it. It follows `HF_TOKEN`,
 * `HF_HOME`, `HF_HUB_CACHE`, `HF_HUB_OFFLINE` and `HF_ENDPOINT`. If the hub cannot be reached, the cache serves.
 */
export async function hubFile(model: string, file: string): Promise<string> {
  if (!isHubName(model) || !/^\w[\w.-]*(\/\w[\w.-]*)*$/.test(file))
    throw new InputError(`${model} and ${file} are not a model's name on the hub and a file of it`);
  const client = await loadHubClient();
  const folder = join(client.getHFHubCachePath(), client.getRepoFolderName({ type: 'model', name: model }));
  const cached = join(folder, 'snapshots', (await textOf(join(folder, 'refs/main'))) ?? 'none', file);
  const hubUrl = (process.env.HF_ENDPOINT || 'https://huggingface.co').replace(/\/+$/, '');
  try {
    if (isOn('HF_HUB_OFFLINE')) throw new Error(`HF_HUB_OFFLINE is set, and it is not in ${folder}`);
    return await download(model, file, hubUrl, folder);
  } catch (cause) {
    if (existsSync(cached)) return cached;
    // fetch says only that it failed, and keeps the reason in its cause.
    const reason = messageOf((cause as Error).cause ?? cause);
    throw new InputError(`Cannot download ${file} of ${model} from ${hubUrl}: ${reason}`, { cause });
  }
}
