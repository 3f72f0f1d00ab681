// What `kernel` reads of a user's PTX. The driver checks no argument of a launch, so a mismatch would corrupt memory.
import { fail, HalfcoreError } from '../core/errors.js';

export interface PtxEntry {
  /** Mangled, unless the kernel is `extern "C"`. */
  readonly symbol: string;
  /** Each parameter's declaration. */
  readonly parameters: readonly string[];
}

const declarations = { pointer: /\.[usb]64\b/, int: /\.[usb]32\b/, float: /\.[fb]32\b/ };

export function findEntry(ptx: string, name: string): PtxEntry {
  const code = ptx.replace(/\/\/.*|\/\*[\s\S]*?(\*\/|$)/g, '');
  const entries = Array.from(
    code.matchAll(/\.entry\s+([\w$%]+)\s*(?:\(([^()]*)\))?/g),
    ([, symbol = '', list = '']) => ({
      symbol,
      parameters: list.split(',').flatMap((parameter) => parameter.trim() || []),
    }),
  );
  const matches = entries.filter(({ symbol }) => symbol === name || symbol.startsWith(`_Z${name.length}${name}`));
  if (matches.length === 1) return matches[0] as PtxEntry;
  const found = entries.map(({ symbol }) => symbol).join(', ') || 'none';
  return fail('ARGUMENT', `expected the CUDA code to have one kernel named ${name}; it has ${found}`);
}

export function checkArguments({ parameters }: PtxEntry, counts: Record<keyof typeof declarations, number>): void {
  const kinds = (['pointer', 'int', 'float'] as const).flatMap((kind) =>
    new Array<typeof kind>(counts[kind]).fill(kind),
  );
  const passed = `the call passes ${counts.pointer} pointers, ${counts.int} ints and ${counts.float} floats, in that order`;
  if (kinds.length !== parameters.length)
    fail('ARGUMENT', `the kernel takes ${parameters.length} arguments, but ${passed}`);
  for (const [index, kind] of kinds.entries()) {
    const parameter = parameters[index] as string;
    if (declarations[kind].test(parameter) && !parameter.includes('[')) continue;
    fail('ARGUMENT', `the kernel's argument ${index + 1} is \`${parameter}\`, which is no ${kind}; ${passed}`);
  }
}

/** The driver's refusal gives only a line's number. This adds the line. */
export function withOffendingLine(error: unknown, ptx: string): unknown {
  if (!(error instanceof HalfcoreError) || !error.message.includes('refused its PTX')) return error;
  const number = Number(/\bline (\d+)/.exec(error.message)?.[1]);
  const line = ptx.split('\n')[number - 1];
  return line === undefined ? error : new HalfcoreError(error.code, `${error.message.trimEnd()}\n${number} | ${line}`);
}
