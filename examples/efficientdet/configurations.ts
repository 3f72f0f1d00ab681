import { type Detection, EfficientDet, type EfficientDetDesign } from 'halfcore/vision';
import { type Configuration, detection, type Example } from '../common/example.js';

const SMALL: EfficientDetDesign = {
  size: 64,
  backbone: { width: 0.25, depth: 0.25 },
  width: 32,
  pyramidDepth: 1,
  headDepth: 1,
  levels: 3,
  anchorScale: 1.5,
  norm: { eps: 1e-3, momentum: 0.1 },
};

function configuration(
  design: EfficientDetDesign,
  steps: number,
  batch: number,
  lr: number,
): Configuration<Detection[]> {
  const { size, levels } = design;
  return { build: (classes) => new EfficientDet(design, classes), size, stride: 4 << levels, steps, batch, lr };
}

const BATCHES = [16, 8, 8, 4, 4, 2, 2, 2];

export const efficientdet: Example<Detection[]> = {
  name: 'EfficientDet',
  task: detection,
  configurations: {
    small: configuration(SMALL, 1300, 12, 1e-2),
    ...Object.fromEntries(
      Object.entries(EfficientDet.designs).map(([name, design], phi) => [
        name,
        configuration(design, 100_000, BATCHES[phi] as number, 5e-4),
      ]),
    ),
  },
};
