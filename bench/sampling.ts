import * as hc from 'halfcore';
import { bothWays } from './both-ways.js';
import { bytesOf, dtypesOf, type Prepared, randomImages, type Setting, type Workload } from './workload.js';

/** Channels, side, boxes an image and bins: Mask R-CNN's box and mask heads, on one level of its pyramid. */
const REGIONS = [
  [256, 50, 128, 7],
  [256, 100, 32, 14],
] as const;

/** Channels, side, the grid's sides, and images on a CPU: warping a photo and features, and deformable attention. */
const GRIDS = [
  [3, 256, 256, 256, 4],
  [64, 96, 96, 96, 2],
  [32, 50, 2500, 4, 8],
] as const;

/** Bilinear samples by indexing, with zeros outside. The places are in pixels, and give [...places.shape, C]. */
function samplesByIndex(x: hc.Tensor, images: hc.Tensor<'int32'>, rows: hc.Tensor, columns: hc.Tensor): hc.Tensor {
  const taps = (places: hc.Tensor, size: number) =>
    [0, 1].map((step) => {
      const pixel = places.detach().floor().add(step);
      const inside = pixel.clamp({ min: 0, max: size - 1 });
      const distance = step === 0 ? places.sub(pixel) : pixel.sub(places);
      return { pixel: inside.to('int32'), weight: hc.sub(1, distance).mul(pixel.eq(inside)) };
    });
  const terms = taps(rows, x.size(2)).flatMap((row) =>
    taps(columns, x.size(3)).map((column) =>
      x.index([images, null, row.pixel, column.pixel]).mul(row.weight.mul(column.weight).unsqueeze(-1)),
    ),
  );
  return terms.reduce((a, b) => a.add(b)).permute([0, 3, 1, 2]);
}

export function randomRois(batch: number, boxes: number, side: number): hc.Tensor {
  const sizes = hc
    .rand([batch * boxes, 2])
    .mul(22)
    .add(6);
  const corners = hc.rand([batch * boxes, 2]).mul(hc.sub(side - 1, sizes));
  return hc.cat([hc.arange(0, batch).repeatInterleave(boxes).unsqueeze(1), corners, corners.add(sizes)], 1);
}

function prepareRegions(x: hc.Tensor, boxes: number, bins: number): Prepared {
  const rois = randomRois(x.size(0), boxes, x.size(2));
  const composed = (images: hc.Tensor) => {
    const [image, left, top, right, bottom] = rois.reshape([-1, 1, 1, 5]).unbind(3) as [
      hc.Tensor,
      hc.Tensor,
      hc.Tensor,
      hc.Tensor,
      hc.Tensor,
    ];
    const shares = hc.arange(0.5, 2 * bins).div(2 * bins);
    const [rows, columns] = [top.add(bottom.sub(top).mul(shares.unsqueeze(1))), left.add(right.sub(left).mul(shares))];
    return samplesByIndex(images, image.to('int32'), rows, columns).avgPool2d(2);
  };
  return bothWays([x], (images) => images.roiAlign(rois, bins, { samplingRatio: 2 }), composed);
}

/** A smooth warp, as a flow field or a query's offsets give. */
function prepareGrid(x: hc.Tensor, height: number, width: number): Prepared {
  const [batch, side] = [x.size(0), x.size(2)];
  const turned = hc
    .tensor([
      [0.9, 0.3, 0],
      [-0.3, 0.9, 0],
    ])
    .expand([batch, 2, 3])
    .affineGrid([batch, 1, height, width]);
  const composed = (images: hc.Tensor, grid: hc.Tensor) => {
    const [columns, rows] = grid
      .add(1)
      .mul(side / 2)
      .sub(0.5)
      .unbind(3) as [hc.Tensor, hc.Tensor];
    return samplesByIndex(images, hc.arange(0, batch, { dtype: 'int32' }).reshape([batch, 1, 1]), rows, columns);
  };
  // Midway between 64ths of a pixel, so that no rounding moves a point across a kink.
  const grid = turned
    .mul(32 * side)
    .floor()
    .add(0.5)
    .div(32 * side);
  return bothWays([x, grid], (images, points) => images.gridSample(points), composed);
}

/** PyTorch wants places in the images' dtype, so it runs float32, as its autocast would. */
export function samplingWorkloads(setting: Setting): Workload[] {
  const growth = setting.suite === 'gpu' && !setting.scaledDown ? 8 : 1;
  return dtypesOf(setting).flatMap((dtype) => {
    const workOf = (inputs: number, outputs: number) => ({ bytes: 2 * (inputs + outputs) * bytesOf(dtype) });
    const regions = REGIONS.map(([channels, side, boxes, bins]): Workload => {
      const batch = 2 * growth;
      return {
        group: 'roiAlign',
        shape: `${batch}×${channels}×${side}², ${batch * boxes} boxes to ${bins}²`,
        dtype,
        work: workOf(batch * channels * side ** 2, batch * boxes * channels * bins ** 2),
        peer: () => ({ kind: 'roi_align', dtype: 'float32', batch, channels, side, boxes, bins }),
        prepare: () => prepareRegions(randomImages(batch, channels, side, side, dtype), boxes, bins),
      };
    });
    const grids = GRIDS.map(([channels, side, height, width, images]): Workload => {
      const batch = images * growth;
      return {
        group: 'gridSample',
        shape: `${batch}×${channels}×${side}² at ${height}×${width}`,
        dtype,
        work: workOf(batch * channels * side ** 2, batch * channels * height * width),
        peer: () => ({ kind: 'grid_sample', dtype: 'float32', batch, channels, side, height, width }),
        prepare: () => prepareGrid(randomImages(batch, channels, side, side, dtype), height, width),
      };
    });
    return [...regions, ...grids];
  });
}
