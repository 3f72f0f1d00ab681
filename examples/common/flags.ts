import { parseArgs } from 'node:util';
import { InputError } from './errors.js';

export interface Flag<Value> {
  readonly help: string;
  /** What `--help` shows after the name. A flag without it takes no value. */
  readonly placeholder?: string;
  readonly expected: string;
  readonly fallback: Value;
  /** Gives `undefined` for text that is not allowed. */
  parse(text: string): Value | undefined;
}

export type FlagValues<Flags> = { [Name in keyof Flags]: Flags[Name] extends Flag<infer Value> ? Value : never };

type Optional<Value, Fallback> = Flag<Value | (undefined extends Fallback ? undefined : never)>;

function numeric<Fallback>(help: string, fallback: Fallback, expected: string, allows: (value: number) => boolean) {
  const parse = (text: string) => (text.trim() !== '' && allows(Number(text)) ? Number(text) : undefined);
  return { help, placeholder: 'N', expected, fallback, parse } as Optional<number, Fallback>;
}

function parsePattern(text: string): RegExp | undefined {
  try {
    return new RegExp(text);
  } catch {
    return undefined;
  }
}

/** The kinds of flag. One whose fallback is `undefined` is optional. */
export const flag = {
  toggle: (help: string): Flag<boolean> => ({ help, expected: 'no value', fallback: false, parse: () => true }),

  integer: <Fallback extends number | undefined>(help: string, fallback: Fallback, least = 1) =>
    numeric(help, fallback, `a whole number of ${least} or more`, (n) => Number.isSafeInteger(n) && n >= least),

  positive: <Fallback extends number | undefined>(help: string, fallback: Fallback) =>
    numeric(help, fallback, 'a number above 0', (n) => Number.isFinite(n) && n > 0),

  path: <Fallback extends string | undefined>(help: string, fallback: Fallback) => {
    const parse = (text: string) => text || undefined;
    return { help, placeholder: 'PATH', expected: 'a path', fallback, parse } as Optional<string, Fallback>;
  },

  name: (help: string): Flag<string | undefined> => {
    return { help, placeholder: 'NAME', expected: 'a name', fallback: undefined, parse: (text) => text || undefined };
  },

  pattern: (help: string, fallback: RegExp): Flag<RegExp> => {
    return { help, placeholder: 'REGEX', expected: 'a regular expression', fallback, parse: parsePattern };
  },

  choice: <const Choice extends string>(help: string, choices: readonly Choice[], fallback: NoInfer<Choice>) => {
    const parse = (text: string) => choices.find((choice) => choice === text);
    const expected = `one of ${choices.join(', ')}`;
    return { help, placeholder: choices.join('|'), expected, fallback, parse } as Flag<Choice>;
  },
};

const spelling = (name: string): string => name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);

function usage(summary: string, flags: Map<string, [string, Flag<unknown>]>): string {
  const lines = Array.from(flags, ([option, [, { help, placeholder, fallback }]]) => {
    const head = `  --${option} ${placeholder ?? ''}`;
    const tail = placeholder === undefined || fallback === undefined ? '' : ` (default ${fallback})`;
    return `${head.length < 22 ? head.padEnd(22) : `${head}\n${' '.repeat(22)}`}${help}${tail}`;
  });
  return [summary, '', ...lines].join('\n');
}

/** Reads the command line, where `headOnly` is spelt `--head-only`. `--help` prints the flags and exits. Other words go to `operands`. */
export function parseFlags<Flags extends Record<string, Flag<unknown>>>(
  summary: string,
  flags: Flags,
  args = process.argv.slice(2),
  operands?: string[],
): FlagValues<Flags> {
  const byOption = new Map(Object.entries(flags).map((entry) => [spelling(entry[0]), entry]));
  if (args.includes('--help') || args.includes('-h')) {
    console.log(usage(summary, byOption));
    process.exit(0);
  }
  const options = Object.fromEntries(
    Array.from(byOption, ([option, [, { placeholder }]]) => [option, { type: placeholder ? 'string' : 'boolean' }]),
  ) as Record<string, { type: 'string' | 'boolean' }>;
  const values = Object.fromEntries(Object.entries(flags).map(([name, { fallback }]) => [name, fallback]));
  for (const token of parseArgs({ args, options, strict: false, tokens: true }).tokens) {
    if (token.kind === 'option-terminator' || (token.kind === 'positional' && operands?.push(token.value))) continue;
    const entry = token.kind === 'option' ? byOption.get(token.name) : undefined;
    if (token.kind !== 'option' || entry === undefined) {
      throw new InputError(`Unknown argument '${args[token.index]}'. --help lists the flags.`);
    }
    const [name, { placeholder, expected, parse }] = entry;
    const text = !token.inlineValue && token.value?.startsWith('--') ? undefined : token.value;
    values[name] = (placeholder === undefined) === (text === undefined) ? parse(text ?? '') : undefined;
    if (values[name] === undefined) {
      throw new InputError(`--${token.name} takes ${expected}, but got ${text === undefined ? 'none' : `'${text}'`}.`);
    }
  }
  return values as FlagValues<Flags>;
}
