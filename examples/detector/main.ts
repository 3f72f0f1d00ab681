import { runProgram } from '../common/errors.js';
import { runExample } from '../common/program.js';
import { detector } from './model.js';

await runProgram(() => runExample(detector));
