import * as hc from 'halfcore';
import { AnchorDetector, type AnchorOutput, anchorShapes, type Detection } from 'halfcore/vision';
import { detection, type Example } from '../common/example.js';

const SHAPES = anchorShapes([17, 28, 46], [1]);

const layer = (inputs: number, outputs: number, stride = 1) =>
  new hc.nn.Sequential(
    new hc.nn.Conv2d(inputs, outputs, 3, { stride, padding: 'same', bias: false }),
    new hc.nn.BatchNorm2d(outputs, { activation: 'relu' }),
  );

/** Convolutions and batch norms make one feature vector for each 8×8 cell, and two matmuls read its anchors from it. */
class Detector extends AnchorDetector {
  fine = [layer(3, 16, 2), layer(16, 32, 2), layer(32, 64, 2)];
  /** Sees enough of the image for the largest objects. */
  coarse = [layer(64, 64, 2), layer(64, 64), layer(64, 64)];
  merge = layer(64, 64);
  classHead: hc.nn.Linear;
  boxHead = new hc.nn.Linear(64, SHAPES.length * 4);

  constructor(readonly classes: number) {
    super({
      shapes: [SHAPES],
      offset: 0.5,
      matchIous: [0.4, 0.5],
      focal: { alpha: 0.5, gamma: 2 },
      smoothL1: { beta: 0.1, weight: 1 },
      candidatesPerLevel: 200,
      suppression: { iouThreshold: 0.45, scoreThreshold: 0.05, maxOutput: 100 },
    });
    this.classHead = new hc.nn.Linear(64, SHAPES.length * classes);
    // Each class starts at a probability of 0.01, so that the background does not swamp the first steps.
    hc.nn.init.constant(this.classHead.bias as hc.Tensor, -Math.log(99));
  }

  forward(images: hc.Tensor): AnchorOutput {
    const fine = this.chain(this.fine, images);
    const [rows, columns] = [fine.size(2), fine.size(3)];
    const features = this.merge.forward(fine.add(this.chain(this.coarse, fine).interpolate({ size: [rows, columns] })));
    const cells = features.permute([0, 2, 3, 1]);
    const logits = this.classHead.forward(cells).reshape([images.size(0), -1, this.classes]);
    const deltas = this.boxHead.forward(cells).reshape([images.size(0), -1, 4]);
    return { image: [images.size(3), images.size(2)], levels: [{ grid: [columns, rows], logits, deltas }] };
  }

  trunk(): hc.nn.Module[] {
    return [...this.fine, ...this.coarse, this.merge];
  }
}

export const detector: Example<Detection[]> = {
  name: 'Detector',
  task: detection,
  configurations: {
    small: { build: (classes) => new Detector(classes), size: 96, stride: 16, steps: 800, batch: 12, lr: 6e-3 },
  },
};
