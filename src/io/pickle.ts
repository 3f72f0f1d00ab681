// Reads Python's pickles, protocols 2 to 5, as data. Python's `pickletools` documents the opcodes. Nothing is imported or
// run: a name means only what the caller's `Environment` makes of it.

/** A dict's keys may be anything. Lists, tuples and sets are all arrays. */
export class Dict {
  readonly entries: (readonly [key: unknown, value: unknown])[] = [];
}

/** What a pickle may call. `spend` charges work that is not constant to the pickle's budget. */
export class Callable {
  constructor(readonly call: (inputs: readonly unknown[], spend: (steps: number) => void) => unknown) {}
}

export interface Environment {
  /** Must refuse what it does not know. */
  global(name: string): unknown;
  persistent(id: unknown): unknown;
  refuse(reason: string): never;
}

/** A tensor takes about 30. Each step may make an object, so this bounds memory as well as time. */
export const mostSteps = 2 ** 22;

export class Unpickler {
  /** Of the next pickle, as a file may hold several in a row. */
  position = 0;
  steps = 0;
  readonly #bytes: Buffer;
  readonly #environment: Environment;
  #stack: unknown[] = [];
  /** The stacks that each MARK set aside. */
  #outer: unknown[][] = [];
  #memo = new Map<number, unknown>();

  constructor(bytes: Buffer, environment: Environment) {
    this.#bytes = bytes;
    this.#environment = environment;
  }

  next(): unknown {
    [this.#stack, this.#outer, this.#memo] = [[], [], new Map()];
    for (let opcode = this.#opcode(); opcode !== '.'; opcode = this.#opcode()) {
      const value = this.#readLiteral(opcode);
      if (value !== undefined) this.#stack.push(value);
      else this.#execute(opcode);
    }
    return this.#pop();
  }

  #opcode(): string {
    this.#spend(1);
    return String.fromCharCode(this.#unsigned(1));
  }

  /** Undefined for an opcode that is more than a value. */
  #readLiteral(opcode: string): unknown {
    switch (opcode) {
      case 'N': // NONE
        return null;
      case '\x88': // NEWTRUE
      case '\x89': // NEWFALSE
        return opcode === '\x88';
      case 'K': // BININT1
        return this.#unsigned(1);
      case 'M': // BININT2
        return this.#unsigned(2);
      case 'J': // BININT
        return this.#take(4).readInt32LE();
      case '\x8a': // LONG1
      case '\x8b': // LONG4
        return this.#long(this.#unsigned(opcode === '\x8a' ? 1 : 4));
      case 'G': // BINFLOAT
        return this.#take(8).readDoubleBE();
      case '\x8c': // SHORT_BINUNICODE
      case 'U': // SHORT_BINSTRING
        return this.#take(this.#unsigned(1)).toString();
      case 'X': // BINUNICODE
      case 'T': // BINSTRING
        return this.#take(this.#unsigned(4)).toString();
      case 'C': // SHORT_BINBYTES
        return this.#take(this.#unsigned(1));
      case 'B': // BINBYTES
        return this.#take(this.#unsigned(4));
      case '\x96': // BYTEARRAY8
        return this.#take(this.#long(8));
      case ')': // EMPTY_TUPLE
      case ']': // EMPTY_LIST
      case '\x8f': // EMPTY_SET
        return [];
      case '}': // EMPTY_DICT
        return new Dict();
      default:
        return undefined;
    }
  }

  #execute(opcode: string): unknown {
    switch (opcode) {
      case '\x80': // PROTO
        return this.#take(1);
      case '\x95': // FRAME
        return this.#take(8);
      case '(': // MARK
        this.#outer.push(this.#stack);
        this.#stack = [];
        return;
      case '0': // POP
      case 'b': // BUILD, which would set attributes, such as a state dict's `_metadata`
        return this.#pop();
      case '1': // POP_MARK
        return this.#popToMark();
      case 't': // TUPLE
      case '\x91': // FROZENSET
        return this.#push(this.#popToMark());
      case '\x85': // TUPLE1
      case '\x86': // TUPLE2
      case '\x87': // TUPLE3
        return this.#push(this.#popSome(opcode.charCodeAt(0) - 0x84));
      case 'a': // APPEND
        return this.#append(this.#popSome(1));
      case 'e': // APPENDS
      case '\x90': // ADDITEMS
        return this.#append(this.#popToMark());
      case 's': // SETITEM
        return this.#setItems(this.#popSome(2));
      case 'u': // SETITEMS
        return this.#setItems(this.#popToMark());
      case 'q': // BINPUT
      case 'r': // LONG_BINPUT
        return this.#memo.set(this.#unsigned(opcode === 'q' ? 1 : 4), this.#top());
      case '\x94': // MEMOIZE
        return this.#memo.set(this.#memo.size, this.#top());
      case 'h': // BINGET
      case 'j': // LONG_BINGET
        return this.#push(this.#recall(this.#unsigned(opcode === 'h' ? 1 : 4)));
      case 'c': // GLOBAL
        return this.#pushGlobal([this.#line(), this.#line()]);
      case '\x93': // STACK_GLOBAL
        return this.#pushGlobal(this.#popSome(2));
      case 'R': // REDUCE
      case '\x81': // NEWOBJ
        return this.#push(this.#call(this.#popSome(2)));
      case 'Q': // BINPERSID
        return this.#push(this.#environment.persistent(this.#pop()));
      default:
        return this.#refuseDamaged(
          `it has the opcode 0x${opcode.charCodeAt(0).toString(16)}, which torch.save does not write`,
        );
    }
  }

  #refuseDamaged(reason: string): never {
    return this.#environment.refuse(`has a damaged pickle: at byte ${this.position}, ${reason}`);
  }

  readonly #spend = (steps: number): void => {
    this.steps += steps;
    if (this.steps > mostSteps) this.#environment.refuse(`has a pickle of over ${mostSteps} steps, which is the limit`);
  };

  /** Returns where they start. */
  #skip(length: number): number {
    if (!(length >= 0 && this.position + length <= this.#bytes.length)) this.#refuseDamaged('it is truncated');
    this.position += length;
    return this.position - length;
  }

  #take(length: number): Buffer {
    return this.#bytes.subarray(this.#skip(length), this.position);
  }

  #unsigned(length: number): number {
    return this.#bytes.readUIntLE(this.#skip(length), length);
  }

  /** Exact within 2^53, as every size must be. */
  #long(length: number): number {
    return this.#take(length).reduceRight(
      (high, byte, index) => (index === length - 1 && byte > 0x7f ? byte - 256 : high * 256 + byte),
      0,
    );
  }

  #line(): string {
    return this.#take(this.#bytes.indexOf('\n', this.position) + 1 - this.position)
      .toString()
      .trimEnd();
  }

  #push(value: unknown): void {
    this.#stack.push(value);
  }

  #popSome(count: number): unknown[] {
    if (this.#stack.length < count) this.#refuseDamaged('its stack is empty');
    return this.#stack.splice(-count);
  }

  #pop(): unknown {
    return this.#popSome(1)[0];
  }

  #top(): unknown {
    return this.#stack.length > 0 ? this.#stack.at(-1) : this.#refuseDamaged('its stack is empty');
  }

  #popToMark(): unknown[] {
    const items = this.#stack;
    this.#stack = this.#outer.pop() ?? this.#refuseDamaged('it has no mark');
    return items;
  }

  #recall(index: number): unknown {
    return this.#memo.has(index) ? this.#memo.get(index) : this.#refuseDamaged('it refers to nothing');
  }

  #append(items: readonly unknown[]): void {
    const list = this.#top();
    if (!Array.isArray(list)) this.#refuseDamaged('it appends to what is no list');
    for (const item of items) list.push(item);
  }

  #setItems(items: readonly unknown[]): void {
    const dict = this.#top();
    if (!(dict instanceof Dict) || items.length % 2 !== 0) this.#refuseDamaged('it sets an item of what is no dict');
    for (let index = 0; index < items.length; index += 2) dict.entries.push([items[index], items[index + 1]]);
  }

  #pushGlobal([module, name]: readonly unknown[]): void {
    if (typeof module !== 'string' || typeof name !== 'string') this.#refuseDamaged('it has a name that is no string');
    this.#push(this.#environment.global(`${module}.${name}`));
  }

  #call([callable, inputs]: readonly unknown[]): unknown {
    if (!(callable instanceof Callable) || !Array.isArray(inputs)) this.#refuseDamaged('it calls what is no function');
    return callable.call(inputs, this.#spend);
  }
}
