// Against a stand-in for the hub on loopback.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { hubFile } from 'halfcore/vision';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { refusal, useTrees } from './support.ts';

const tree = useTrees();
const CONTENT = 'the weights';
const HASH = createHash('sha256').update(CONTENT).digest('hex');
const HEADERS = { 'x-repo-commit': 'abc123', etag: `"${HASH}"`, 'content-length': CONTENT.length };
const asHub = (_, response) => response.writeHead(200, HEADERS).end(CONTENT);

let answer = asHub;
let requests: string[];
let home: string;
const server = createServer((request, response) => {
  requests.push(`${request.method} ${request.url} ${request.headers.authorization ?? 'anonymous'}`);
  answer(request, response);
});

beforeAll(() => once(server.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => server.close());
afterEach(() => vi.unstubAllEnvs());
beforeEach(() => {
  [answer, requests, home] = [asHub, [], tree({ empty: '' })];
  for (const name of Object.keys(process.env)) if (/^(HF_|HUGGING)/.test(name)) vi.stubEnv(name, undefined);
  vi.stubEnv('HF_HOME', home);
  vi.stubEnv('HF_ENDPOINT', `http://127.0.0.1:${server.address().port}/`);
});

const fetchWeights = () => hubFile('owner/net', 'model.safetensors');
const cache = () => join(home, 'hub/models--owner--net');
const PATH = '/owner/net/resolve/main/model.safetensors';

test('a file goes into HF_HOME, as the Python client lays it out, and comes only once', async () => {
  const path = await fetchWeights();
  expect(path).toBe(join(cache(), 'snapshots/abc123/model.safetensors'));
  expect(
    [path, join(cache(), 'blobs', HASH), join(cache(), 'refs/main')].map((each) => readFileSync(each, 'utf8')),
  ).toEqual([CONTENT, CONTENT, 'abc123']);
  expect(await fetchWeights()).toBe(path);
  expect(requests).toEqual(['HEAD', 'GET', 'HEAD'].map((method) => `${method} ${PATH} anonymous`));
});

test('a new commit is fetched', async () => {
  await fetchWeights();
  answer = (_, response) =>
    response.writeHead(200, { 'x-repo-commit': 'def', etag: '"2"', 'content-length': 3 }).end('new');
  expect(readFileSync(await fetchWeights(), 'utf8')).toBe('new');
});

test.each([
  ['HF_TOKEN', () => vi.stubEnv('HF_TOKEN', 'hf_test')],
  ['the file of a login', () => vi.stubEnv('HF_HOME', tree({ token: 'hf_test\n' }))],
])('the token comes from %s', async (_, provide) => {
  provide();
  await fetchWeights();
  expect(requests).toEqual(['HEAD', 'GET'].map((method) => `${method} ${PATH} Bearer hf_test`));
});

test('a renamed model is followed', async () => {
  answer = (request, response) =>
    request.url === PATH ? response.writeHead(307, { location: '/moved' }).end() : asHub(request, response);
  expect(readFileSync(await fetchWeights(), 'utf8')).toBe(CONTENT);
});

test('HF_HUB_OFFLINE asks nothing, and uses the cache', async () => {
  vi.stubEnv('HF_HUB_OFFLINE', '1');
  await expect(fetchWeights()).rejects.toEqual(refusal('HF_HUB_OFFLINE is set'));
  expect(requests).toEqual([]);
  vi.stubEnv('HF_HUB_OFFLINE', '0');
  const path = await fetchWeights();
  vi.stubEnv('HF_HUB_OFFLINE', '1');
  expect([await fetchWeights(), requests.length]).toEqual([path, 2]);
});

test('the cache serves when the hub is down', async () => {
  const path = await fetchWeights();
  answer = (_, response) => response.writeHead(503).end();
  expect(await fetchWeights()).toBe(path);
});

const signIn = (_, response) => response.writeHead(200, { 'content-type': 'text/html' }).end('<h1>Sign in</h1>');
const onGet = (other) => (request, response) => (request.method === 'GET' ? other : asHub)(request, response);

test.each([
  ['a sign-in page with status 200', signIn, 'a web page came instead'],
  ['a sign-in page for the file alone', onGet(signIn), 'a web page came instead'],
  ['a short download', onGet((_, response) => response.end('the')), '3 of its 11 bytes'],
  ['a changed download', onGet((_, response) => response.end('the wrights')), 'does not have its hash'],
  ['a private model', (_, response) => response.writeHead(401).end(), 'needs an HF_TOKEN'],
  ['a missing file', (_, response) => response.writeHead(404).end(), 'no such model or file'],
  [
    'a commit that is a path',
    (_, response) => response.writeHead(200, { ...HEADERS, 'x-repo-commit': '../..' }).end(CONTENT),
    "not a hub's",
  ],
])('%s is named, and not kept', async (_, faulty, message) => {
  answer = faulty;
  await expect(fetchWeights()).rejects.toEqual(refusal('Cannot download model.safetensors of owner/net', message));
  expect(existsSync(join(cache(), 'blobs')) ? readdirSync(join(cache(), 'blobs')) : []).toEqual([]);
  answer = asHub;
  expect(readFileSync(await fetchWeights(), 'utf8')).toBe(CONTENT);
});

test('a file outside the model is refused', () =>
  expect(hubFile('owner/net', '../x')).rejects.toEqual(refusal('are not')));
