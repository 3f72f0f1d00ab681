// Saves 64 MiB over the given file again and again, until a save fails or the process is killed.
import * as hc from 'halfcore';

const x = hc.full([2 ** 24], 2);
for (let count = 0; count < 100; count++) await hc.io.save(process.argv[2], { x });
