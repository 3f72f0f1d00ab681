// Writes the float32 results of the named probes to stdout. The instruction set is chosen at load, hence a process.
import { serialize } from 'node:v8';
import { PROBES, runProbe } from './probes.js';

const wanted = PROBES.filter(({ name }) => process.argv.slice(2).includes(name));
process.stdout.write(serialize(new Map(wanted.map((probe) => [probe.name, runProbe(probe, 'float32')]))));
