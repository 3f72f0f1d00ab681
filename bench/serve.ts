// Times the example server's health check while many clients upload photos.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { drawnScenes } from 'halfcore/vision';
import sharp from 'sharp';

const [CLIENTS, SECONDS, SIDE] = [32, 40, 1024];

if (process.argv.includes('--help')) {
  console.log(
    `Usage: npm run bench -- serve [the server's flags]\n\nRuns ${CLIENTS} clients against it for ${SECONDS} s.`,
  );
  process.exit(0);
}

const { pixels } = await drawnScenes(SIDE).load(0);
const photo = await sharp(pixels, { raw: { width: SIDE, height: SIDE, channels: 3 } })
  .jpeg()
  .toBuffer();
const program = fileURLToPath(new URL('../examples/serve/main.js', import.meta.url));
const server = spawn(process.execPath, [program, '--port', '0', ...process.argv.slice(2)], {
  stdio: ['ignore', 'pipe', 'inherit'],
});
process.on('exit', () => server.kill());
const [line] = await Promise.race([once(server.stdout, 'data'), once(server, 'exit')]);
const origin = /http:\/\/[\d.:]+/.exec(String(line))?.[0] ?? process.exit(1);

const detect = async (): Promise<string> => (await fetch(`${origin}/detect`, { method: 'POST', body: photo })).text();
const alone = await detect();
const startedAt = performance.now();
const isOver = (): boolean => performance.now() > startedAt + 1000 * SECONDS;
let answers = 0;
const clients = Array.from({ length: CLIENTS }, async () => {
  for (; !isOver(); answers++)
    if ((await detect()) !== alone) throw new Error('An answer under load differs from the one alone.');
});

const checks: { ms: number; megabytes: number }[] = [];
for (await sleep(1000); !isOver(); await sleep(10)) {
  const askedAt = performance.now();
  const { residentBytes } = (await (await fetch(`${origin}/health`)).json()) as { residentBytes: number };
  checks.push({ ms: performance.now() - askedAt, megabytes: residentBytes / 1e6 });
}
await Promise.all(clients);

const times = checks.map(({ ms }) => ms).sort((a, b) => a - b);
const timeAt = (share: number) => times[Math.floor(share * (times.length - 1))]?.toFixed(1);
const memoryAt = (share: number) => checks[Math.floor(share * (checks.length - 1))]?.megabytes.toFixed(0);
console.log(`${answers} right answers, ${((1000 * answers) / (performance.now() - startedAt)).toFixed(1)} a second`);
console.log(
  `Health check: median ${timeAt(0.5)} ms, 99th percentile ${timeAt(0.99)} ms, worst ${timeAt(1)} ms; target ≤ 20 ms`,
);
console.log(`Resident at each quarter of the run: ${[0.25, 0.5, 0.75, 1].map(memoryAt).join(', ')} MB`);
process.exit(0);
