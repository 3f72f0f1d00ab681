import { runProgram } from '../common/errors.js';
import { runExample } from '../common/program.js';
import { detr } from './configurations.js';

await runProgram(() => runExample(detr));
