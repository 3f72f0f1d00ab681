import { runProgram } from '../common/errors.js';
import { runExample } from '../common/program.js';
import { efficientdet } from './configurations.js';

await runProgram(() => runExample(efficientdet));
