// Compiled, never run. Nothing here may need a cast.
import * as hc from 'halfcore';

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

/** `typeOf(value).is<T>(true)` compiles only if the value's type is exactly T. */
declare function typeOf<Actual>(value: Actual): { is<Expected>(verdict: Same<Actual, Expected>): void };

type Ints = hc.Tensor<'int32'>;
type Mask = hc.Tensor<'bool'>;
declare const x: hc.Tensor;
declare const ints: Ints;
declare const mask: Mask;
declare const bytes: hc.Tensor<'uint8'>;
declare const longs: hc.Tensor<'int64'>;
declare const half: hc.FloatType;

typeOf(hc.tensor([[1, 2]])).is<hc.Tensor>(true);
typeOf(hc.tensor(new Float64Array(2), { dtype: 'float16' })).is<hc.Tensor>(true);
typeOf(hc.tensor([true])).is<Mask>(true);
typeOf(hc.tensor(new Int32Array(2))).is<Ints>(true);
typeOf(hc.tensor(new Uint8Array(2), { shape: [1, 2] })).is<hc.Tensor<'uint8'>>(true);
typeOf(hc.tensor([1], { dtype: 'int32' })).is<Ints>(true);
typeOf(hc.zeros(x.shape, { dtype: half, device: x.device })).is<hc.Tensor>(true);
typeOf(hc.zerosLike(mask)).is<Mask>(true);
typeOf(hc.arange(0, 3)).is<hc.Tensor>(true);
typeOf(hc.randperm(3)).is<Ints>(true);

typeOf(bytes.to('bfloat16')).is<hc.Tensor>(true);
typeOf(x.to('int32')).is<Ints>(true);
typeOf(ints.to('cuda:1')).is<Ints>(true);
typeOf(x.size(0)).is<number>(true);
typeOf(x.item()).is<number>(true);
x.data() satisfies Float32Array;
ints.data() satisfies Int32Array;
longs.data() satisfies BigInt64Array;
x.read() satisfies Promise<Float32Array>;

typeOf(mask.reshape([-1]).flip([0]).unsqueeze(0).slice(1, 0, 2)).is<Mask>(true);
typeOf(hc.cat([ints, ints], 0)).is<Ints>(true);
typeOf(x.split([1, 2], 0)).is<[hc.Tensor, hc.Tensor]>(true);
typeOf(hc.grad(x, [x, x])).is<[hc.Tensor, hc.Tensor]>(true);
typeOf(ints.add(1).mul(bytes)).is<Ints>(true);
typeOf(ints.div(2)).is<hc.Tensor>(true);
typeOf(mask.mul(x)).is<hc.Tensor>(true);
typeOf(hc.sub(1, x)).is<hc.Tensor>(true);
typeOf(mask.sum()).is<Ints>(true);
typeOf(x.gt(0).logicalAnd(longs.eq(1)).any()).is<Mask>(true);
typeOf(hc.where(mask, 1, 0)).is<hc.Tensor>(true);
typeOf(hc.where(mask, ints, -1)).is<Ints>(true);
typeOf(x.topk(3).indices).is<Ints>(true);
typeOf(ints.sort().values).is<Ints>(true);
typeOf(x.indexSelect(0, hc.nms(x, x, { classes: ints }))).is<hc.Tensor>(true);
typeOf(hc.nmsPadded(x, x, { maxOutput: 5 }).counts).is<Ints>(true);
typeOf(longs.gather(0, ints, { fill: 0 })).is<hc.Tensor<'int64'>>(true);
typeOf(hc.scope(() => hc.noGrad(() => hc.amp.autocast('float16', () => x.argmax())))).is<Ints>(true);

typeOf(hc.checkpoint((a: hc.Tensor, gain: number) => ({ best: a.mul(gain).argmax() }), x, 2).best).is<Ints>(true);

export const doubled = hc.customOp('doubled', (input: hc.Tensor) => ({
  output: input.mul(2),
  backward: (gradient) => [gradient.mul(2)],
}))(x);

class Net extends hc.nn.Module {
  conv = new hc.nn.Conv2d(1, 32, 3, { padding: 1, bias: false });
  norm = new hc.nn.BatchNorm2d(32);
  head = new hc.nn.Sequential(new hc.nn.Dropout({ p: 0.1 }), new hc.nn.Linear(32, 10));
  gain = hc.nn.parameter(hc.ones([1]));

  forward(images: hc.Tensor): { logits: hc.Tensor } {
    const features = this.norm.forward(this.conv.forward(images)).relu();
    return { logits: this.head.forward(features.mean({ dim: [2, 3] })).mul(this.gain) };
  }
}

const model = new Net().to('float16');
typeOf(model).is<Net>(true);
typeOf(hc.amp.keepFloat32(model.conv)).is<hc.nn.Conv2d>(true);
typeOf(hc.amp.audit(model, () => model.forward(x), { mode: 'weights' }).firstFault).is<string | null>(true);
const optimizer = new hc.optim.AdamW([{ params: model.parameters(), weightDecay: 0 }], { lr: 2e-3 });
const scaler = new hc.amp.GradScaler();
const loss = hc.amp.autocast('float16', () => hc.crossEntropy(model.forward(x).logits, ints));
scaler.scale(loss).backward();
scaler.step(optimizer);
optimizer.lr *= 0.5;

const loaded = await hc.io.load('weights.safetensors');
model.loadStateDict(loaded);
typeOf(loaded.weight?.as('float')).is<hc.Tensor | undefined>(true);
typeOf(loaded.steps?.as('int32')).is<Ints | undefined>(true);
await hc.io.save('weights.safetensors', { ...model.stateDict(), mask });
await hc.io.saveCheckpoint('run.safetensors', { model, optimizer, scaler }, { extra: { epoch: 1 } });

{
  using temporary = x.neg();
  typeOf(temporary.grad).is<hc.Tensor | null>(true);
}

// A custom op's outputs and saved tensors keep their number.
const polar = hc.customOp('polar', (radius: hc.Tensor, angles: hc.Tensor[]) => {
  const angle = hc.stack(angles);
  return {
    output: [radius.mul(angle.cos()), radius.mul(angle.sin())],
    saved: [angle],
    backward: ([across, up], [saved]) => [across.mul(saved.cos()).add(up.mul(saved.sin())), null],
  };
});
const [abscissa, ordinate] = polar(hc.ones([1]), [hc.zeros([1])]);
abscissa.add(ordinate).backward();
hc.profile(() => abscissa.exp()).launches.map(
  ({ module, milliseconds }) => `${module?.length} ${milliseconds?.toFixed()}`,
);

// Ops that move elements keep their dtype.
const picks = hc.randint(0, 2, [3]);
typeOf(
  picks
    .index([picks])
    .indexPut([picks.gt(0)], 1)
    .roll(1)
    .unbind(),
).is<Ints[]>(true);
typeOf(picks.reshape([1, 1, 1, 3]).interpolate({ scale: 2 }).tril()).is<Ints>(true);
typeOf(picks.bincount()).is<Ints>(true);
typeOf(picks.bincount({ weights: x })).is<hc.Tensor>(true);
typeOf([x].map(hc.gelu)).is<hc.Tensor[]>(true);
typeOf(new hc.nn.MultiheadAttention(8, 2).forward(x, x, x, { keyPaddingMask: mask })).is<hc.Tensor>(true);
