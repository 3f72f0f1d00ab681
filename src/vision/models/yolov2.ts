// Redmon and Farhadi, YOLO9000: Better, Faster, Stronger (2017).
import * as hc from 'halfcore';
import type { Detection, Sample } from '../data/dataset.js';
import { checkCount } from '../errors.js';
import { shapeOf } from './anchors.js';
import { convNorm, designOf, type Network, perAnchor, Segmented } from './network.js';
import { Region, type RegionDesign, type RegionOutput, type RegionTargets } from './region.js';

export interface YoloDesign extends RegionDesign {
  /** Each stage's width and count of convolutions. Pooling lies between the stages. */
  stages: readonly (readonly [width: number, depth: number])[];
  /** What the last stage but one is narrowed to, before its 2×2 squares become channels. */
  passThroughWidth: number;
}

const DARKNET19: YoloDesign = {
  stages: [
    [32, 1],
    [64, 1],
    [128, 3],
    [256, 3],
    [512, 5],
    [1024, 5],
  ],
  passThroughWidth: 64,
  priors: [
    [0.57273, 0.677385],
    [1.87446, 2.06253],
    [3.33843, 5.47434],
    [7.88282, 3.52778],
    [9.77052, 9.16828],
  ],
  warmupImages: 12_800,
};

const layer = (inputs: number, outputs: number, kernel = 3) =>
  convNorm(inputs, outputs, kernel, { norm: { activation: { leakyRelu: 0.1 } } });

/** 3×3 convolutions, with a 1×1 of half the width between each two. */
function stage(inputs: number, width: number, depth: number, isFirst: boolean): hc.nn.Sequential {
  const layers = Array.from({ length: depth }, (_, index) =>
    index % 2 === 1 ? layer(width, width / 2, 1) : layer(index === 0 ? inputs : width / 2, width),
  );
  return new hc.nn.Sequential(...(isFirst ? [] : [new hc.nn.MaxPool2d(2)]), ...layers);
}

/** Darknet-19 with the pass-through layer and the region loss. */
export class YoloV2 extends Segmented implements Network<Detection[], RegionOutput, RegionTargets> {
  static readonly designs = { darknet19: DARKNET19 };
  darknet: hc.nn.Sequential[];
  neck: hc.nn.Sequential[];
  passThrough: hc.nn.Sequential;
  merge: hc.nn.Sequential;
  head: hc.nn.Conv2d;
  readonly #region: Region;
  readonly #stride: number;

  constructor(
    given: 'darknet19' | YoloDesign,
    readonly classes: number,
  ) {
    super();
    const design = designOf(given, YoloV2.designs);
    checkCount('the count of classes', classes);
    const { stages, passThroughWidth, priors } = design;
    const [fine = 0, coarse = 0] = stages.slice(-2).map(([width]) => width);
    this.darknet = stages.map(([width, depth], index) => stage(stages[index - 1]?.[0] ?? 3, width, depth, index === 0));
    this.neck = [layer(coarse, coarse), layer(coarse, coarse)];
    this.passThrough = layer(fine, passThroughWidth, 1);
    this.merge = layer(4 * passThroughWidth + coarse, coarse);
    this.head = new hc.nn.Conv2d(coarse, priors.length * (5 + classes), 1);
    this.#region = new Region(design);
    this.#stride = 2 ** (stages.length - 1);
  }

  forward(images: hc.Tensor): RegionOutput {
    const fine = this.chain(this.darknet.slice(0, -1), images);
    const coarse = this.chain([...this.darknet.slice(-1), ...this.neck], fine);
    const joined = hc.cat([this.passThrough.forward(fine).pixelUnshuffle(2), coarse], 1);
    const map = this.head.forward(this.merge.forward(joined));
    return { grid: shapeOf(map), stride: this.#stride, slots: perAnchor(map, 5 + this.classes) };
  }

  targets(samples: readonly Sample[], imagesSeen: number): RegionTargets {
    const { width = 0, height = 0 } = samples[0] ?? {};
    return this.#region.targets(
      samples,
      { grid: [width / this.#stride, height / this.#stride], stride: this.#stride },
      imagesSeen,
    );
  }

  loss(output: RegionOutput, targets: RegionTargets): hc.Tensor {
    return this.#region.loss(output, targets);
  }

  predict(output: RegionOutput): Detection[][] {
    return this.#region.predict(output);
  }

  trunk(): hc.nn.Module[] {
    return this.darknet;
  }
}
