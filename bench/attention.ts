import * as hc from 'halfcore';
import { bothWays } from './both-ways.js';
import { dtypesOf, peerDtype, type Setting, type Workload } from './workload.js';

/** Tokens, heads, head size, and the batch on a CPU: a ViT, DETR's encoder, and two at high resolution. */
const SHAPES = [
  [197, 12, 64, 4],
  [850, 8, 32, 1],
  [1024, 6, 64, 1],
  [4096, 2, 32, 1],
  [4096, 2, 64, 1],
] as const;

/** An image at a time, and each under a checkpoint, so that few scores are held at once. */
function composed(...inputs: hc.Tensor[]): hc.Tensor {
  const images = inputs.map((x) => x.unbind(0)) as [hc.Tensor[], hc.Tensor[], hc.Tensor[]];
  const attend = (image: number) => {
    const [query, key, value] = images.map((list) => list[image]) as [hc.Tensor, hc.Tensor, hc.Tensor];
    return query
      .matmul(key.transpose(1, 2))
      .div(Math.sqrt(query.size(2)))
      .softmax(2)
      .matmul(value);
  };
  return hc.stack(images[0].map((_, image) => hc.checkpoint(() => attend(image))));
}

export function attentionWorkloads(setting: Setting): Workload[] {
  return dtypesOf(setting).flatMap((dtype) =>
    SHAPES.map(([tokens, heads, size, cpuBatch]) => {
      const batch = setting.scaledDown ? 1 : cpuBatch * { cpu: 1, gpu: 16 }[setting.suite];
      const make = () => hc.randn([batch, tokens, heads, size], { dtype }).transpose(1, 2);
      return {
        group: 'attention',
        shape: `${batch}×${heads}×${tokens}×${size}`,
        dtype,
        // Two products forward, and five backward.
        work: { flops: 14 * batch * heads * tokens ** 2 * size },
        peer: () => ({ kind: 'attention', dtype: peerDtype(setting, dtype), batch, heads, tokens, size }),
        prepare: () => bothWays([make(), make(), make()], (q, k, v) => hc.scaledDotProductAttention(q, k, v), composed),
      };
    }),
  );
}
