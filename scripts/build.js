// Builds the named targets, or all that this machine can.
import { buildAddon, buildComm, buildCuda, buildDist, buildPrograms, installPackages } from './targets.js';

const targets = new Map(
  Object.entries({ dist: buildDist, programs: buildPrograms, addon: buildAddon, cuda: buildCuda, comm: buildComm }),
);
const names = process.argv.length > 2 ? process.argv.slice(2) : [...targets.keys()];
const unknown = names.find((name) => !targets.has(name));
if (unknown !== undefined) {
  console.error(`There is no target '${unknown}'. The targets are ${[...targets.keys()].join(', ')}.`);
  process.exit(2);
}
installPackages();
for (const name of names) targets.get(name)?.();
