import { runProgram } from '../common/errors.js';
import { runExample } from '../common/program.js';
import { retinanet } from './configurations.js';

await runProgram(() => runExample(retinanet));
