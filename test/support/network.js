// Plain JavaScript, since the programs that tests start in other processes use it too.
import * as hc from 'halfcore';

export class SmallNet extends hc.nn.Module {
  conv = new hc.nn.Conv2d(1, 8, 3, { padding: 1, bias: false });
  norm = new hc.nn.BatchNorm2d(8, { activation: 'relu' });
  head = new hc.nn.Linear(8, 2);

  constructor(dropout = 0) {
    super();
    this.dropout = new hc.nn.Dropout({ p: dropout });
  }

  forward(x) {
    const features = this.norm.forward(this.conv.forward(x)).maxPool2d(2);
    return this.head.forward(this.dropout.forward(features.mean({ dim: [2, 3] })));
  }
}

/** Noisy images of horizontal (label 0) or vertical (label 1) stripes, from the library's random stream. */
export function stripes(count = 8, size = 6) {
  return hc.scope(() => {
    const labels = hc.arange(0, count, { dtype: 'int32' }).remainder(2);
    const wave = hc.arange(0, size).remainder(2).mul(2).sub(1);
    const pattern = hc.where(labels.reshape([count, 1, 1, 1]).eq(1), wave, wave.unsqueeze(1));
    return { images: pattern.add(hc.randn([count, 1, size, size]).mul(0.3)), labels };
  });
}

/** One step of the loop that the README shows. `autocast` is a half dtype, or false. */
export function trainStep({ model, optimizer, scaler }, { images, labels }, autocast = 'float16') {
  optimizer.zeroGrad();
  const loss = hc.amp.autocast(autocast, () => hc.crossEntropy(model.forward(images), labels));
  scaler.scale(loss).backward();
  scaler.step(optimizer);
  scaler.update();
  return loss;
}

export function trainingObjects(model = new SmallNet()) {
  const optimizer = new hc.optim.AdamW(model.parameters(), { lr: 0.05 });
  return { model, optimizer, scaler: new hc.amp.GradScaler({ initScale: 256, growthInterval: 3 }) };
}
