// The form of a matrix, copy or barrier instruction: what a calibration kernel must have run before ours may use it.
import { readFileSync } from 'node:fs';

export const FORMS_FILE = new URL('calibration/forms.txt', import.meta.url);

const WATCHED = /^(mma|wmma|wgmma|ldmatrix|stmatrix|movmatrix|cp|mbarrier|mapa|bar|barrier|fence|setmaxnreg|elect)\./;

/**
 * Tile width and cache hints are left out, as are modifiers that only spell out a default.
 * @param {string} instruction its text, from the opcode to before the semicolon
 * @returns {string | undefined} undefined for any other kind of instruction
 */
export function formOf(instruction) {
  const [, opcode = '', rest = ''] = /^([\w.:]*)(.*)$/s.exec(instruction.trim()) ?? [];
  if (!WATCHED.test(opcode)) return undefined;
  const name = opcode
    .replace(/m64n\d+/, 'm64nN')
    .replace(/\.L2::\w+|\.tile/g, '')
    .replace('shared::cta', 'shared');
  const operands = rest.match(/\[.*?\]|\{.*?\}|[^,\s]+/gs) ?? [];
  if (name.startsWith('wgmma.mma_async')) {
    const transposes = operands.slice(6).join(' ');
    return `${name} (A in ${operands[1]?.startsWith('{') ? 'registers' : 'shared memory'}, transposes ${transposes})`;
  }
  if (/^cp\.async\.c[ag]/.test(name)) {
    const hasSourceSize = operands.length - Number(opcode.includes('cache_hint')) > 3;
    return `${name} (${Number(operands[2])} bytes${hasSourceSize ? ', zero fill' : ''})`;
  }
  return /^bar(rier)?\.sync/.test(name) && operands.length > 1 ? `${name} (thread count)` : name;
}

/**
 * @param {string[]} instructions
 * @returns {string[]} sorted, without repeats
 */
export function formsOf(instructions) {
  return [...new Set(instructions.flatMap((instruction) => formOf(instruction) ?? []))].sort();
}

/**
 * Every form in the PTX that a binary holds, whether or not it is ever reached.
 * @param {string} binary
 */
export function formsInBinary(binary) {
  const modules = readFileSync(binary, 'latin1').match(/\.version \d+\.\d+\s+\.target[^\0]*/g) ?? [];
  const instructions = modules.flatMap((ptx) => ptx.match(/(?<=[\s{;])[a-z]+\.[\w.:]+[^;]*/g) ?? []);
  return formsOf(instructions);
}

export function calibratedForms() {
  return readFileSync(FORMS_FILE, 'utf8').trim().split('\n');
}
