import { runProgram } from '../common/errors.js';
import { detect } from './program.js';

await runProgram(() => detect());
