import * as hc from 'halfcore';
import { bothWays } from './both-ways.js';
import { dtypesOf, peerDtype, type Setting, type Workload } from './workload.js';

/** A 3-d U-Net's layers: channels in and out, how often the patch has been halved, and whether it is doubled again. */
const LAYERS = [
  [32, 32, 0, false],
  [64, 32, 0, false],
  [64, 64, 1, false],
  [128, 128, 2, false],
  [64, 32, 1, true],
] as const;

const asImages = (x: hc.Tensor) => x.transpose(1, 2).flatten(0, 1);
const asVolumes = (images: hc.Tensor, batch: number) =>
  images.reshape([batch, -1, ...images.shape.slice(1)]).transpose(1, 2);

function planeByPlane(x: hc.Tensor, weight: hc.Tensor, isTransposed: boolean): hc.Tensor {
  const filters = weight.unbind(2);
  if (isTransposed) {
    const phases = filters.map((filter) => asVolumes(asImages(x).convTranspose2d(filter, { stride: 2 }), x.size(0)));
    return hc.stack(phases, 3).flatten(2, 3);
  }
  const padded = x.pad([
    [1, 1],
    [0, 0],
    [0, 0],
  ]);
  const terms = filters.map((filter, tap) =>
    asImages(padded.slice(2, tap, tap + x.size(2))).conv2d(filter, { padding: 1 }),
  );
  return asVolumes(
    terms.reduce((a, b) => a.add(b)),
    x.size(0),
  );
}

export function volumeWorkloads(setting: Setting): Workload[] {
  const [batch, patch] = setting.scaledDown ? [1, 16] : setting.suite === 'gpu' ? [2, 128] : [1, 48];
  return dtypesOf(setting).flatMap((dtype) =>
    LAYERS.map(([inputs, outputs, halvings, transposed]): Workload => {
      const [side, kernel] = [patch >> halvings, transposed ? 2 : 3];
      const prepare = () => {
        const layer = transposed
          ? new hc.nn.ConvTranspose3d(inputs, outputs, kernel)
          : new hc.nn.Conv3d(inputs, outputs, kernel);
        return bothWays(
          [
            hc.randn([batch, side, side, side, inputs], { dtype }).permute([0, 4, 1, 2, 3]),
            layer.weight.detach().to(dtype),
          ],
          (x, weight) => (transposed ? x.convTranspose3d(weight, { stride: 2 }) : x.conv3d(weight, { padding: 1 })),
          (x, weight) => planeByPlane(x, weight, transposed),
        );
      };
      return {
        group: '3-d conv',
        shape: `${batch}×${inputs}×${side}³ to ${outputs}, ${transposed ? 'transposed ' : ''}${kernel}³`,
        dtype,
        work: { flops: 6 * batch * side ** 3 * inputs * outputs * kernel ** 3 },
        peer: () => ({ kind: 'conv3d', dtype: peerDtype(setting, dtype), batch, side, inputs, outputs, transposed }),
        prepare,
      };
    }),
  );
}
