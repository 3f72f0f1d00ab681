import { createServer, type IncomingMessage, type Server } from 'node:http';
import { InputError } from 'halfcore/vision';
import sharp from 'sharp';
import type { Detect, Found } from './detector.js';

/** With the limit on an upload's size, these bound the memory. */
const MOST_REQUESTS = 64;
const MOST_PIXELS = 50e6;
/** One photo decodes while another is in the network. More would only hold memory, and take the event loop's core. */
const PHOTOS_AT_ONCE = 2;
const FORMATS = ['jpeg', 'png', 'webp'];

class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Past the limit it keeps nothing, but reads on, since a client that is cut off while sending never sees the answer. */
async function readBody(request: IncomingMessage, mostBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes <= mostBytes) chunks.push(chunk);
    else if (bytes > 10 * mostBytes) break;
  }
  if (bytes > mostBytes) throw new Refusal(413, `The upload is over the limit of ${mostBytes} bytes.`);
  if (bytes === 0) throw new Refusal(400, "The body is empty. Send the photo's bytes.");
  return Buffer.concat(chunks);
}

/** Reads only the header, as a small file may unpack to gigabytes. */
async function checkPhoto(file: Buffer): Promise<void> {
  const header = await sharp(file, { limitInputPixels: false })
    .metadata()
    .catch(() => undefined);
  if (header === undefined || !FORMATS.includes(header.format)) {
    throw new Refusal(415, 'The body is no JPEG, PNG or WebP file. Send its bytes alone, and not in a form.');
  }
  if (header.width * header.height > MOST_PIXELS) {
    throw new Refusal(413, `The photo is ${header.width}×${header.height}, over the limit of ${MOST_PIXELS} pixels.`);
  }
}

export function createDetectionServer(detect: Detect, mostBytes: number): Server {
  // No photo comes twice, so a cache would only hold on to uploads.
  sharp.cache(false);
  const lanes: Promise<unknown>[] = new Array(PHOTOS_AT_ONCE).fill(Promise.resolve());
  let requests = 0;

  function inTurn(file: Buffer): Promise<Found[]> {
    const found = (lanes.shift() as Promise<unknown>).then(() => checkPhoto(file)).then(() => detect(file));
    lanes.push(found.catch(() => {}));
    return found;
  }

  async function answer(request: IncomingMessage): Promise<object> {
    const route = `${request.method} ${request.url?.split('?')[0]}`;
    if (route === 'GET /health') return { ok: true, requests, residentBytes: process.memoryUsage.rss() };
    if (route !== 'POST /detect') throw new Refusal(404, 'There are POST /detect and GET /health.');
    if (requests >= MOST_REQUESTS) throw new Refusal(503, 'The server is busy. Try again.');
    requests++;
    try {
      return { objects: await inTurn(await readBody(request, mostBytes)) };
    } finally {
      requests--;
    }
  }

  return createServer({ requestTimeout: 60_000 }, async (request, response) => {
    const send = (status: number, body: object) =>
      response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
    try {
      send(200, await answer(request));
    } catch (error) {
      const status = error instanceof Refusal ? error.status : error instanceof InputError ? 422 : 500;
      // A client that hangs up is no fault of the server's.
      if (status === 500 && request.complete) console.error(error);
      send(status, { error: status === 500 ? 'The server failed.' : (error as Error).message });
    }
  });
}
