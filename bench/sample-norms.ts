import * as hc from 'halfcore';
import { bothWays } from './both-ways.js';
import { bytesOf, dtypesOf, randomImages, type Setting, type Workload } from './workload.js';

/** The tokens and features of ViT-B, of Swin-T's first stage, and of DETR's encoder. */
const TOKENS = [
  [197, 768],
  [3136, 96],
  [850, 256],
] as const;

/** The channels, side and groups of a detector's head, of a ResNet stage, and of instance norm in a U-Net. */
const IMAGES = [
  [256, 50, 32],
  [512, 28, 32],
  [64, 96, 64],
] as const;

function standardised(x: hc.Tensor): hc.Tensor {
  const lines = { dim: -1, keepdim: true };
  return x.sub(x.mean(lines)).mul(
    x
      .variance({ ...lines, correction: 0 })
      .add(1e-5)
      .rsqrt(),
  );
}

/** PyTorch is quick at these in halves, so it runs the same dtype. */
export function sampleNormWorkloads(setting: Setting): Workload[] {
  const batch = setting.scaledDown ? 1 : { cpu: 8, gpu: 128 }[setting.suite];
  return dtypesOf(setting).flatMap((dtype) => {
    const affine = (count: number) => [hc.randn([count], { dtype }), hc.randn([count], { dtype })];
    // At the least, forward reads and writes a tensor, and backward reads two and writes one.
    const workOf = (elements: number) => ({ bytes: 5 * batch * elements * bytesOf(dtype) });
    const layers = TOKENS.map(
      ([tokens, features]): Workload => ({
        group: 'layer norm',
        shape: `${batch}×${tokens}×${features}`,
        dtype,
        work: workOf(tokens * features),
        peer: () => ({ kind: 'layer_norm', dtype, batch, tokens, features }),
        prepare: () =>
          bothWays(
            [hc.randn([batch, tokens, features], { dtype }), ...affine(features)],
            (x, weight, bias) => x.layerNorm(features, { weight, bias }),
            (x, weight, bias) => standardised(x).mul(weight).add(bias),
          ),
      }),
    );
    const grouped = IMAGES.map(
      ([channels, side, groups]): Workload => ({
        group: 'group norm',
        shape: `${batch}×${channels}×${side}² in ${groups}`,
        dtype,
        work: workOf(channels * side ** 2),
        peer: () => ({ kind: 'group_norm', dtype, batch, channels, side, groups }),
        prepare: () =>
          bothWays(
            [randomImages(batch, channels, side, side, dtype), ...affine(channels)],
            (x, weight, bias) => x.groupNorm(groups, { weight, bias }),
            (x, weight, bias) =>
              standardised(x.reshape([batch, groups, -1]))
                .reshape(x.shape)
                .mul(weight.reshape([-1, 1, 1]))
                .add(bias.reshape([-1, 1, 1])),
          ),
      }),
    );
    return [...layers, ...grouped];
  });
}
