import { runProgram } from '../common/errors.js';
import { runExample } from '../common/program.js';
import { unet } from './configurations.js';

await runProgram(() => runExample(unet));
