// Seeded programs of ops, views and in-place writes. Each instruction is chosen while the program first runs.
import * as hc from 'halfcore';
import { Random } from '../support/random.ts';
import { toTensor, VIEWS } from '../support/tensors.ts';

const ops = { ...hc };
const pick = (random, list) => list[random.integer(0, list.length - 1)];
const isFloat = (x) => x.dtype.includes('float');
const UNARY = ['relu', 'silu', 'sigmoid', 'tanh', 'neg', 'abs', 'square', 'leakyRelu', 'gelu', 'clone', 'floor'];
const BINARY = ['add', 'add', 'sub', 'mul', 'mul', 'maximum', 'minimum'];

/** Each takes the choices so far, and returns `(x, y, world) => tensor`. One that does not suit its operands throws. */
const INSTRUCTIONS = {
  unary: (random) => {
    const name = pick(random, UNARY);
    return (x) => ops[name](x);
  },
  binary: (random) => {
    const name = pick(random, BINARY);
    return (x, y) => ops[name](x, y);
  },
  number: (random) => {
    const [name, number] = [pick(random, [...BINARY, 'div']), pick(random, [0.1, -3, 2, 0.5])];
    return (x) => ops[name](x, number);
  },
  cast: (random) => {
    const dtype = pick(random, ['float16', 'bfloat16', 'float32', 'float32', 'int32', 'uint8', 'bool']);
    return (x) => x.to(dtype);
  },
  where: () => (x, y) => hc.where(x.gt(y), x, 0.3),
  reduce: (random, x) => {
    const name = pick(random, ['sum', 'sum', 'mean', 'max']);
    const dims = [...x.shape.keys()].filter(() => random.uniform() < 0.5);
    const dim = name === 'max' ? dims[0] : dims.length > 0 ? dims : undefined;
    return (x) => x[name]({ dim, keepdim: true });
  },
  permute: (random, x) => {
    const order = random.permutation(x.ndim);
    return (x) => x.permute(order);
  },
  slice: (random, x) => {
    const dim = random.integer(0, x.ndim - 1);
    const [start, step] = [random.integer(0, x.size(dim) - 1), random.integer(1, 2)];
    const end = random.integer(start + 1, x.size(dim));
    return (x) => x.slice(dim, start, end, step);
  },
  reshape: (random, x) => {
    const shape = pick(random, [[-1], [x.size(0), -1], [-1, x.size(-1)], [2, -1, 2], x.shape.toReversed()]);
    return (x) => x.reshape(shape);
  },
  expand: () => (x, y) => x.expand(y.shape),
  cat: (random, x) => {
    const dim = random.integer(0, x.ndim - 1);
    return (x, y) => hc.cat([x, y], dim);
  },
  rows: (random) => {
    const turn = random.integer(0, 1);
    return (x) => hc.cat(x.split(1).map((row, index) => (index % 2 === turn ? row.mul(2) : row)));
  },
  constant: (random, x) => {
    const values = Array.from({ length: x.size(-1) }, () => random.uniform(-1, 1));
    return pick(random, [(x) => x.mul(hc.tensor(values).add(1)), (x) => x.add(hc.arange(0, x.size(-1)).mul(0.25))]);
  },
  noise: (random) => pick(random, [(x) => hc.dropout(x), (x) => x.add(hc.randn(x.shape))]),
  assign: (random, x) => {
    const dim = random.integer(0, x.ndim - 1);
    const start = random.integer(0, x.size(dim) - 1);
    return pick(random, [
      (x, y) => x.assign(y.detach()),
      (x) => x.assign(x.detach().mul(0.5)),
      (x) => x.slice(dim, start, x.size(dim)).assign(1) && x,
      (x, _, { state }) => state.assign(state.mul(0.5).add(x.detach())),
      (x, _, { counts }) => counts.map((count) => count.assign(count.add(1))) && x,
    ]);
  },
  convolve: (random) => {
    const [layer, activation] = [random.integer(0, 2), pick(random, [undefined, undefined, 'relu', 'silu'])];
    return (x, _, { filters }) => hc.conv2d(x, filters[layer], { padding: 'same', activation });
  },
  linear: () => (x, _, world) => hc.linear(x, world.matrix).add(x).relu(),
  block: (random) => {
    const [layer, training, adds] = [random.integer(0, 2), random.uniform() < 0.3, random.uniform() < 0.5];
    const activation = pick(random, [undefined, 'relu', 'silu', { leakyRelu: 0.1 }]);
    const isAffine = random.uniform() < 0.7;
    return (x, y, { filters, norm, affine }) => {
      const output = hc.conv2d(x, filters[layer], { padding: 'same' });
      return hc.batchNorm(output, {
        ...norm,
        ...(isAffine && affine),
        training,
        activation,
        residual: adds ? y : undefined,
      });
    };
  },
  plainBlock: (random) => {
    const [layer, training, adds] = [random.integer(0, 2), random.uniform() < 0.7, random.uniform() < 0.4];
    const activation = pick(random, ['relu', 'relu', 'silu', 'leakyRelu']);
    return (x, y, { filters, norm, affine }) => {
      const output = hc.batchNorm(hc.conv2d(x, filters[layer], { padding: 'same' }), { ...norm, ...affine, training });
      return ops[activation](adds ? output.add(y) : output);
    };
  },
  checkpoint: () => (x, y) => hc.checkpoint((a) => a.mul(y).silu().mul(a), x),
};
const KINDS = [
  ...Object.keys(INSTRUCTIONS),
  'unary',
  'unary',
  'binary',
  'binary',
  'binary',
  'block',
  'plainBlock',
  'reduce',
];

export class RandomProgram {
  #instructions = [];
  #outputs = [];

  constructor(readonly seed: string) {
    const random = new Random(seed);
    const side = pick(random, [2, 3, 6]);
    this.shape = [pick(random, [1, 2]), pick(random, [3, 8, 8, 16]), side, pick(random, [side, 8])];
    this.autocast = pick(random, [false, 'float16', 'bfloat16']);
    this.layouts = [0, 1].map(() => pick(random, ['channelsLast', 'channelsLast', 'contiguous', ...VIEWS]));
    this.trains = random.uniform() < 0.6;
    this.steps = random.uniform() < 0.5;
    const length = random.integer(4, 24);
    hc.scope(() => {
      while (this.#instructions.length < length) this.#tryInstruction(random);
    });
  }

  /** The tensors that outlast a call. */
  makeWorld() {
    const random = new Random(`${this.seed} world`);
    const [, channels, , width] = this.shape;
    const tensor = (shape, low = -1, layout = 'contiguous') =>
      toTensor(random.reals(shape, 'float32', low, 1), 'float32', layout);
    const parameter = (shape, layout) => hc.nn.parameter(tensor(shape, -1, layout).mul(0.4));
    const filters = [1, 3, 1].map((size) => parameter([channels, channels, size, size], 'channelsLast'));
    filters[2].requiresGrad = false;
    const matrix = parameter([width, width]);
    const gate = parameter([channels, 1, 1]);
    const parameters = [filters[0], filters[1], matrix, gate];
    return {
      filters,
      matrix,
      gate,
      parameters,
      norm: { runningMean: tensor([channels]), runningVar: tensor([channels], 0.5) },
      affine: { weight: tensor([channels]), bias: tensor([channels]) },
      state: tensor(this.shape, -1, 'channelsLast'),
      counts: [0, 1, 2].map(() => hc.zeros([], { dtype: 'int32' })),
      optimizer: new hc.optim.SGD(parameters, { lr: 1e-3, momentum: 0.9 }),
    };
  }

  makeArguments(call: number) {
    const random = new Random(`${this.seed} call ${call}`);
    const dtype = this.autocast || 'float32';
    return this.layouts.map((layout) => toTensor(random.reals(this.shape, dtype), dtype, layout));
  }

  run(world, inputs) {
    const forward = () => hc.amp.autocast(this.autocast, () => this.#forward(world, inputs));
    const pool = this.trains ? forward() : hc.noGrad(forward);
    const outputs = this.#outputs.map((position) => pool[position]);
    const losses = outputs.filter((x) => x.requiresGrad).map((x) => x.to('float32').tanh().mean());
    if (losses.length > 0) losses.reduce((a, b) => a.add(b)).backward();
    const results = outputs.map((x) => x.detach());
    if (this.steps) {
      world.optimizer.step();
      world.optimizer.zeroGrad();
    }
    return results;
  }

  #forward(world, inputs) {
    const pool = [...inputs, world.state, inputs[0].mul(world.gate)];
    for (const { apply, x, y } of this.#instructions) pool.push(apply(pool[x], pool[y], world));
    return pool;
  }

  /** Keeps it if the program still runs, backward included. */
  #tryInstruction(random) {
    const [instructions, outputs] = [[...this.#instructions], this.#outputs];
    try {
      this.pool ??= this.#forward(this.makeWorld(), this.makeArguments(0));
      const { pool } = this;
      const recent = () => Math.max(0, pool.length - 1 - Math.floor(-2 * Math.log(1 - random.uniform())));
      const [x, y] = [recent(), random.uniform() < 0.5 ? recent() : random.integer(0, pool.length - 1)];
      const kind = pick(random, KINDS);
      if (kind !== 'cast' && kind !== 'number' && !isFloat(pool[x]) && random.uniform() < 0.7) return;
      this.#instructions.push({ kind, apply: INSTRUCTIONS[kind](random, pool[x]), x, y });
      this.#outputs = [...outputs.filter(() => random.uniform() < 0.6), pool.length];
      const [world, inputs] = [this.makeWorld(), this.makeArguments(0)];
      this.run(world, inputs);
      this.pool = hc.noGrad(() => this.#forward(world, inputs));
    } catch (error) {
      if (!['SHAPE', 'DTYPE', 'ARGUMENT', 'AUTOGRAD'].includes(error.code)) throw error;
      [this.#instructions, this.#outputs] = [instructions, outputs];
    }
  }

  toString() {
    return this.#instructions.map(({ kind, x, y }) => `${kind}(${x}, ${y})`).join(' ');
  }
}
