// One rank: node main.js <file of scenarios> <folder for the results>. Every rank runs them in the order of
// their names, but for those whose names begin with 'first' or 'last'.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { serialize } from 'node:v8';
import * as hc from 'halfcore';

const [name, folder] = process.argv.slice(2);
const world = hc.dist.init();
const results = {};
const turn = ([key]) => Number(key.startsWith('last')) - Number(key.startsWith('first'));
const scenarios = Object.entries(await import(`./${name}.js`)).sort((a, b) => turn(a) - turn(b));
for (const [key, scenario] of scenarios) {
  hc.manualSeed(0);
  results[key] = await scenario(world);
}
writeFileSync(join(folder, String(world.rank)), serialize(results));
