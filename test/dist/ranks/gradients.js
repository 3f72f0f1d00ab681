import * as hc from 'halfcore';
import { traceKernels } from '../../../dist/native/diagnostics.js';
import { errorOf, gradientsOf, valuesOf, warningsOf, weights } from './support.js';

const { allReduce, noSync, replicate } = hc.dist;

/** A loss whose gradient for each of `parameters` is `slope`. */
const lossOf = (slope, ...parameters) => parameters.reduce((total, x) => total.add(x.sum().mul(slope)), hc.tensor(0));
const withBackward = (backward) => hc.customOp('probe', (x) => ({ output: x.clone(), backward }));

export function unusedAndFrozen({ rank }) {
  const model = weights({ everywhere: 2, onRankOne: 3, nowhere: 1, frozen: 1, empty: 0 });
  model.frozen.requiresGrad = false;
  replicate(model);
  lossOf(6, model.everywhere, model.frozen, model.empty, ...(rank === 1 ? [model.onRankOne] : [])).backward();
  const first = gradientsOf(model);
  model.unfreeze();
  lossOf(6 * rank, model.frozen).backward();
  return { first, thawed: valuesOf(model.frozen.grad) };
}

export function shared({ rank }) {
  const model = weights({ first: 2 });
  model.second = model.first;
  replicate(model);
  lossOf(6 * rank, model.first, model.second).backward();
  return gradientsOf(model);
}

export function withoutGradient({ rank }) {
  const model = replicate(weights({ always: 1, never: 1, once: 1 }));
  const blocked = withBackward(() => [null]);
  lossOf(6, model.always, blocked(model.never), rank === 1 ? model.once : blocked(model.once)).backward();
  return gradientsOf(model);
}

export function accumulated({ rank }) {
  const model = replicate(weights({ both: 1, earlyOnly: 1 }));
  // Ranks may take different numbers of local passes.
  for (let pass = 0; pass <= rank; pass++) noSync(() => lossOf(6, model.both, model.earlyOnly).backward());
  const local = gradientsOf(model);
  lossOf(6, model.both).backward();
  const averaged = gradientsOf(model);
  lossOf(6 * rank, model.both).backward();
  return { local, averaged, again: gradientsOf(model) };
}

export function alone({ rank }) {
  const model = replicate(weights({ w: 1 }));
  if (rank !== 1) return null;
  const x = hc.ones([1], { requiresGrad: true });
  lossOf(2, x).backward();
  return [valuesOf(hc.grad(lossOf(3, model.w), [model.w])[0]), model.w.grad, valuesOf(x.grad)];
}

export function twoModels({ rank }) {
  const [a, b] = [replicate(weights({ w: 1 })), replicate(weights({ w: 2 }), { compress: true })];
  lossOf(6 * rank, a.w).backward();
  lossOf(6 * rank, b.w, a.w).backward();
  return [a, b].map(gradientsOf);
}

/** Several buckets, whose gradients each rank computes in another order, with a collective in the middle. */
export function crossedOrders({ rank }) {
  const model = replicate(weights({ a: 2 ** 18, b: 2 ** 18 + 1, c: 2 ** 19, d: 3 }));
  const exchanged = withBackward((gradient) => [allReduce(gradient)]);
  const { a, b, c, d } = model;
  const terms = [a, b, c].map((x, index) => () => lossOf(6 * (rank + index), x));
  terms.splice(rank, 0, () => lossOf(6, exchanged(d)));
  const ordered = rank === 1 ? terms.reverse() : terms;
  ordered.reduce((total, term) => total.add(term()), hc.tensor(0)).backward();
  return model.parameters().map(({ grad }) => [grad.min().item(), grad.max().item()]);
}

/** What backward has launched by the time that it reaches the first layer. */
export function overlap() {
  const model = replicate(weights({ first: 2 ** 18, last: 8 }));
  const launchesAfterLast = (wrap) => {
    for (const parameter of model.parameters()) parameter.grad = null;
    const marker = withBackward((gradient) => [
      gradient.add(
        hc
          .ones([1, 1])
          .matmul(hc.zeros([1, 1]))
          .sum(),
      ),
    ]);
    const loss = marker(model.first.sum()).add(model.last.sum());
    return traceKernels(() => wrap(() => loss.backward())).findIndex((name) => name.startsWith('matmul'));
  };
  return { local: launchesAfterLast(noSync), averaging: launchesAfterLast((work) => work()) };
}

export function compression({ rank }) {
  const model = replicate(weights({ w: 4 }), { compress: true });
  const slopes = hc.tensor([3e38, 1e-30, 1 + 2 ** -12, rank === 1 ? Number.POSITIVE_INFINITY : 1]);
  model.w.backward(slopes);
  return valuesOf(model.w.grad);
}

export function halfParameters({ rank }) {
  const model = replicate(weights({ w: 1 }).to('float16'));
  lossOf(rank === 0 ? 90000 : 0, model.w).backward();
  return { dtype: model.w.grad.dtype, values: valuesOf(model.w.grad) };
}

export function overflow({ rank }) {
  const model = replicate(weights({ w: 1, other: 1 }));
  const optimizer = new hc.optim.SGD(model.parameters(), { lr: 0.25 });
  const scaler = new hc.amp.GradScaler({ initScale: 1536 });
  return [rank === 1 ? 1000 : 1, 1].map((slope) => {
    optimizer.zeroGrad();
    // The gradient of the first product is float16, and overflows on one rank.
    const loss = lossOf(slope, model.w.mul(1).to('float16').mul(1)).add(model.other.sum());
    scaler.scale(loss).backward();
    scaler.step(optimizer);
    scaler.update();
    return [model.w.item(), model.other.item(), scaler.getScale()];
  });
}

export function grown({ rank }) {
  const model = replicate(weights({ old: 1 }));
  model.added = hc.nn.parameter(hc.full([1], rank + 5));
  model.namedParameters();
  const warnings = warningsOf(() => lossOf(6 * rank, model.old, model.added).backward());
  replicate(model);
  lossOf(6 * rank, model.old, model.added).backward();
  return { warnings, added: model.added.item(), gradients: gradientsOf(model) };
}

export function differentModels({ rank }) {
  const odd = rank === 1;
  const tied = weights({ a: 1, b: 1 });
  if (odd) tied.b = tied.a;
  const kept = weights({ a: odd ? 3 : 2 });
  kept.a.assign(rank);
  const errors = [
    errorOf(() => replicate(kept)),
    errorOf(() => replicate(weights(odd ? { a: 1, b: 1 } : { a: 1 }))),
    errorOf(() => replicate(weights({ a: 1 }).to(odd ? 'float16' : 'float32'))),
    errorOf(() => replicate(odd ? weights({ a: 1 }).freeze() : weights({ a: 1 }))),
    errorOf(() => replicate(tied)),
    errorOf(() => replicate(weights({ a: 1 }), { compress: odd })),
  ];
  return { errors, isUntouched: kept.a.max().item() === rank };
}

export function nestedPass() {
  const model = replicate(weights({ inner: 1, outer: 1 }));
  const inner = lossOf(1, model.inner);
  const nesting = withBackward((gradient) => [inner.backward() ?? gradient]);
  return errorOf(() => lossOf(1, nesting(model.outer)).backward());
}

export function afterThrow({ rank }) {
  const model = replicate(weights({ first: 2 ** 18, last: 1 }));
  const failing = withBackward(() => {
    throw new Error('the gradient failed');
  });
  const error = errorOf(() => failing(model.first.sum()).add(model.last.sum()).backward());
  model.last.grad = null;
  lossOf(6 * rank, model.last).backward();
  return { message: error.message, gradients: gradientsOf(model) };
}

/** Last, since the job cannot recover: one rank gives up in the middle of a pass, and goes on to something else. */
export function lastAbandonedPass({ rank }) {
  const model = replicate(weights({ first: 2 ** 18, last: 1 }));
  const probe = withBackward((gradient) => {
    if (rank === 1) throw new Error('the gradient failed');
    return [gradient];
  });
  const inBackward = errorOf(() => probe(model.first.sum()).add(model.last.sum()).backward());
  return [inBackward, errorOf(() => hc.dist.barrier())];
}
