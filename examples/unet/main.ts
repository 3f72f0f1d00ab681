import { runProgram } from '../common/errors.js';
import { runExample } from '../common/program.js';
import { unet } from './model.js';

await runProgram(() => runExample(unet));
