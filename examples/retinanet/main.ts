import { runProgram } from '../common/errors.js';
import { runExample } from '../common/program.js';
import { retinanet } from './model.js';

await runProgram(() => runExample(retinanet));
