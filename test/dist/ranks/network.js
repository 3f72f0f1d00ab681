// A small network with every form of batch norm, and a loop that trains it on this rank's part of each batch.
import * as hc from 'halfcore';
import { fixedValues } from './support.js';

const { BatchNorm1d, BatchNorm2d, Conv2d, Linear, Module, Sequential } = hc.nn;
const conv = (inputs) => new Conv2d(inputs, 8, 3, { padding: 1, bias: false });

export class Network extends Module {
  stem = new Sequential(conv(3), new BatchNorm2d(8, { activation: 'silu' }));
  conv = conv(8);
  norm;
  neck = new BatchNorm1d(8);
  head = new Linear(8, 4);

  constructor({ activation = 'relu', recompute = false, dropout = 0 } = {}) {
    super();
    this.norm = new BatchNorm2d(8, { activation });
    Object.assign(this, { recompute, dropout });
  }

  forward(images) {
    const block = (x) => this.norm.forward(this.conv.forward(x), x);
    const body = (x) => (this.recompute ? hc.checkpoint(block, this.stem.forward(x)) : block(this.stem.forward(x)));
    const features = this.recompute ? hc.checkpoint(body, images) : body(images);
    const pooled = this.neck.forward(features.mean({ dim: [2, 3] }));
    return this.head.forward(pooled.dropout({ p: this.dropout, training: this.training }));
  }
}

const BATCH = 12;
/** By world size, where each rank's part of a batch starts. */
const EVEN = { 1: [0], 2: [0, 6], 3: [0, 4, 8] };
const UNEVEN = { 1: [0], 2: [0, 11], 3: [0, 11, 12] };

export class Trainer {
  constructor(
    { rank, worldSize },
    { dtype = 'float32', uneven = false, sync = true, compress = false, ...design } = {},
  ) {
    // Ranks start with different weights, and must all end up with rank 0's.
    hc.manualSeed(rank);
    this.model = hc.dist.replicate(new Network(design), { syncBatchNorm: sync, compress });
    this.optimizer = new hc.optim.SGD(this.model.parameters(), { lr: 0.02, momentum: 0.9 });
    this.scaler = new hc.amp.GradScaler({ initScale: 1024 });
    const starts = (uneven ? UNEVEN : EVEN)[worldSize];
    const own = (x) => x.slice(0, starts[rank], starts[rank + 1] ?? BATCH);
    this.batch = (step) => ({
      images: own(fixedValues([BATCH, 3, 4, 4], step).add(fixedValues([BATCH, 3, 1, 1], -step))),
      labels: own(hc.arange(step, step + BATCH, { dtype: 'int32' }).remainder(4)),
    });
    this.loss = ({ images, labels }) => {
      const logits = hc.amp.autocast(dtype !== 'float32' && dtype, () => this.model.forward(images));
      // The ranks' losses are averaged, so each weighs its samples as the joined batch does.
      return hc.crossEntropy(logits, labels, { reduction: 'sum' }).mul(worldSize / BATCH);
    };
  }

  step = (batch) => {
    this.optimizer.zeroGrad();
    this.scaler.scale(this.loss(batch)).backward();
    this.scaler.step(this.optimizer);
    this.scaler.update();
  };

  train(from, to) {
    for (let step = from; step < to; step++) hc.scope(() => this.step(this.batch(step)));
    return this;
  }
}
