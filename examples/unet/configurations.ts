import { ResUNet, UNet, type UNetDesign } from 'halfcore/vision';
import { withImageNet } from '../common/backbones.js';
import { type Configuration, type Example, segmentation } from '../common/example.js';

const small = (decoder: UNetDesign['decoder']): Configuration<Uint8Array> => ({
  build: (classes) => new UNet({ widths: [16, 16, 32], decoder, dropout: 0.1 }, classes),
  size: 48,
  stride: 4,
  steps: 600,
  batch: 6,
  lr: 1e-2,
});

const full = (decoder: UNetDesign['decoder']): Configuration<Uint8Array> => ({
  build: (classes) => new UNet({ ...UNet.designs.full, decoder }, classes),
  size: 512,
  stride: 16,
  steps: 20_000,
  batch: 4,
  lr: 1e-3,
});

export const unet: Example<Uint8Array> = {
  name: 'U-Net',
  task: segmentation,
  configurations: {
    small: small('transposed'),
    'small-upsampling': small('upsampling'),
    full: full('transposed'),
    'full-upsampling': full('upsampling'),
    resnet18: {
      build: (classes) => new ResUNet(18, classes),
      pretrained(classes) {
        const model = new ResUNet(18, classes.length);
        return withImageNet(model, model.encoder, 18);
      },
      size: 256,
      trimsCanvas: true,
      stride: 32,
      steps: 700,
      batch: 4,
      lr: 3e-3,
      trunkRate: 0.1,
      augment: 'full',
    },
  },
};
