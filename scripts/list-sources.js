// Prints the .cc files directly inside each given folder, for binding.gyp.
import { existsSync, readdirSync } from 'node:fs';

for (const folder of process.argv.slice(2).filter(existsSync)) {
  for (const name of readdirSync(folder).sort()) {
    if (name.endsWith('.cc')) console.log(`${folder}/${name}`);
  }
}
