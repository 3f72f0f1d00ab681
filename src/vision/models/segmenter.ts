import * as hc from 'halfcore';
import { IGNORED, type Sample } from '../data/dataset.js';
import { checkCount, InputError } from '../errors.js';
import { type Network, Segmented } from './network.js';

export interface MaskTargets {
  /** `[batch, height, width]` */
  masks: hc.Tensor<'uint8'>;
}

/** One minus a soft IoU, averaged over the images and classes of `[batch, classes, height, width]`. */
export function jaccardLoss(logits: hc.Tensor, targets: hc.Tensor, weights: hc.Tensor | number = 1): hc.Tensor {
  // A pixel's share of the gradient is too small for 16 bits.
  const probabilities = logits.to('float32').sigmoid().mul(weights);
  const dim = [2, 3];
  const intersection = probabilities.mul(targets).sum({ dim });
  const union = probabilities.sum({ dim }).add(targets.sum({ dim })).sub(intersection);
  return hc.sub(1, intersection.add(1).div(union.add(1)).mean());
}

/** The last layer, which starts out expecting background. */
export function maskHead(inputs: number, classes: number): hc.nn.Conv2d {
  const head = new hc.nn.Conv2d(inputs, checkCount('the count of classes', classes), 1);
  hc.nn.init.constant(head.bias as hc.Tensor, -3);
  return head;
}

/** The loss and the decoding of a network that gives a logit for each class at each pixel. */
export abstract class Segmenter extends Segmented implements Network<Uint8Array, hc.Tensor, MaskTargets> {
  abstract forward(images: hc.Tensor): hc.Tensor;

  abstract trunk(): hc.nn.Module[];

  targets(samples: readonly Sample[]): MaskTargets {
    const { width = 0, height = 0 } = samples[0] ?? {};
    const masks = samples.map(({ id, mask }) => {
      if (mask === undefined) throw new InputError(`Image ${id} has no mask to learn from`);
      return mask;
    });
    return { masks: hc.tensor(masks, { shape: [samples.length, height, width] }) };
  }

  /** Binary cross entropy and a tenth of the Jaccard loss, over the pixels that are not ignored. */
  loss(logits: hc.Tensor, { masks }: MaskTargets): hc.Tensor {
    const values = hc.arange(1, logits.size(1) + 1, { dtype: 'int32' });
    const targets = masks.unsqueeze(3).eq(values).to('float32').permute([0, 3, 1, 2]);
    const weight = masks.ne(IGNORED).to('float32').unsqueeze(1);
    const entropy = hc.binaryCrossEntropyWithLogits(logits, targets, { weight, reduction: 'sum' });
    return entropy
      .div(weight.sum().clamp({ min: 1 }).mul(logits.size(1)))
      .add(jaccardLoss(logits, targets, weight).mul(0.1));
  }

  /** Each pixel's likeliest class, or the background if none is more likely than not. */
  predict(logits: hc.Tensor): Uint8Array[] {
    const values = hc.where(logits.max({ dim: 1 }).gt(0), logits.argmax({ dim: 1 }).add(1), 0).to('uint8');
    return values.split(1, 0).map((mask) => mask.data());
  }
}
