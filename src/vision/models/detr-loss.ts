// DETR's set loss: each object is matched with one query, and the other queries should find nothing.
import * as hc from 'halfcore';
import type { Size } from '../data/dataset.js';
import { cheapestAssignment } from './assignment.js';
import { gatherRows, type Truth } from './boxes.js';

const [L1_WEIGHT, GIOU_WEIGHT, NO_OBJECT_WEIGHT] = [5, 2, 0.1];

export interface DetrOutput {
  image: Size;
  /** `[batch, queries, classes + 1]`. The last is for no object. */
  logits: hc.Tensor;
  /** `[batch, queries, 4]`: the centre and the size, as shares of the image. */
  boxes: hc.Tensor;
}

const corners = (centred: hc.Tensor): hc.Tensor => centred.boxConvert('cxcywh', 'xyxy');

/** `[batch, rows]`: each object's query, or -1. It waits for the GPU. */
function match({ logits, boxes }: DetrOutput, wanted: hc.Tensor, labels: hc.Tensor<'int32'>): hc.Tensor<'int32'> {
  const [rows, queries] = [labels.size(1), logits.size(1)];
  const chances = gatherRows(logits.to('float32').softmax(2).transpose(1, 2), labels);
  const distances = wanted.cdist(boxes, { p: 1 }).mul(L1_WEIGHT);
  const costs = distances
    .sub(corners(wanted).generalizedBoxIou(corners(boxes)).mul(GIOU_WEIGHT))
    .sub(chances)
    .data();
  const matches = (labels.toArray() as number[][]).map((own, image) => {
    const count = own.filter((label) => label >= 0).length;
    const found = cheapestAssignment(
      count,
      queries,
      (row, query) => costs[(image * rows + row) * queries + query] as number,
    );
    return own.map((_, row) => found[row] ?? -1);
  });
  return hc.tensor(matches, { dtype: 'int32', device: logits.device });
}

/** Cross entropy over all queries, and the L1 and GIoU losses of the matched ones, each with its weight. */
export function detrLosses(output: DetrOutput, truth: Truth): Record<'classification' | 'l1' | 'giou', hc.Tensor> {
  const { image, logits, boxes } = output;
  const wanted = truth.boxes.div(hc.tensor([...image, ...image])).boxConvert('xyxy', 'cxcywh');
  const queries = hc.noGrad(() => match(output, wanted, truth.labels));
  const isMatched = queries.ge(0);

  const noObject = logits.size(2) - 1;
  const isOwn = hc.oneHot(queries, logits.size(1), { dtype: 'bool' });
  const labels = hc.where(isOwn, truth.labels.unsqueeze(2), noObject).min({ dim: 1 });
  const weight = hc.ones([noObject]).pad([[0, 1]], { value: NO_OBJECT_WEIGHT });

  const found = gatherRows(boxes, queries);
  const perObject = (losses: hc.Tensor) =>
    hc
      .where(isMatched, losses, 0)
      .sum()
      .div(isMatched.sum().clamp({ min: 1 }));
  return {
    classification: hc.crossEntropy(logits.transpose(1, 2), labels, { weight }),
    l1: perObject(found.l1Loss(wanted, { reduction: 'none' }).sum({ dim: 2 })).mul(L1_WEIGHT),
    giou: perObject(corners(found).generalizedBoxIouLoss(corners(wanted), { reduction: 'none', eps: 1e-12 })).mul(
      GIOU_WEIGHT,
    ),
  };
}
