import { runProgram } from '../common/errors.js';
import { runExample } from '../common/program.js';
import { yolov2 } from './configurations.js';

await runProgram(() => runExample(yolov2));
