// Carion et al., End-to-End Object Detection with Transformers (2020). Field names are those of transformers' files.
import * as hc from 'halfcore';
import { type Box, cutTo, type Detection, type Sample, scaled } from '../data/dataset.js';
import { checkCount } from '../errors.js';
import { shapeOf } from './anchors.js';
import { paddedObjects, type Truth, truthOf } from './boxes.js';
import { type DetrOutput, detrLosses } from './detr-loss.js';
import { asTokens, attendByHeads } from './heads.js';
import { designOf, type Network, Segmented } from './network.js';
import { ResNetBackbone, type ResNetDepth, type ResNetDesign } from './resnet.js';

const { Conv2d, Dropout, Embedding, LayerNorm, Linear } = hc.nn;

export interface DetrDesign {
  resnet: ResNetDepth | ResNetDesign;
  /** False for a ResNet that starts from random weights. Default true. */
  frozenNorms?: boolean;
  /** The most objects that it can find in an image. */
  queries: number;
  width: number;
  heads: number;
  /** Of the feed-forward networks. */
  hidden: number;
  encoderDepth: number;
  decoderDepth: number;
  dropout: number;
}

const RESNET50: DetrDesign = {
  resnet: 50,
  queries: 100,
  width: 256,
  heads: 8,
  hidden: 2048,
  encoderDepth: 6,
  decoderDepth: 6,
  dropout: 0.1,
};

/** Tokens, what tells them apart, and which of them are not padding. */
export interface DetrSequence {
  tokens: hc.Tensor;
  positions: hc.Tensor;
  mask?: hc.Tensor<'bool'>;
}

export class DetrAttention extends hc.nn.Module {
  k_proj: hc.nn.Linear;
  v_proj: hc.nn.Linear;
  q_proj: hc.nn.Linear;
  out_proj: hc.nn.Linear;

  constructor(
    width: number,
    readonly heads: number,
  ) {
    super();
    const projection = () => new Linear(width, width);
    [this.k_proj, this.v_proj, this.q_proj, this.out_proj] = [projection(), projection(), projection(), projection()];
  }

  /** Positions steer where to look, and are no part of what is read. */
  forward(asking: DetrSequence, asked = asking): hc.Tensor {
    const queries = asking.tokens.add(asking.positions);
    const keys = asked === asking ? queries : asked.tokens.add(asked.positions);
    const projected = [
      this.q_proj.forward(queries),
      this.k_proj.forward(keys),
      this.v_proj.forward(asked.tokens),
    ] as const;
    return this.out_proj.forward(attendByHeads(projected, this.heads, asked.mask));
  }
}

/** A decoder's layer also attends to the image. */
export class DetrLayer extends hc.nn.Module {
  self_attn: DetrAttention;
  self_attn_layer_norm: hc.nn.LayerNorm;
  encoder_attn?: DetrAttention;
  encoder_attn_layer_norm?: hc.nn.LayerNorm;
  fc1: hc.nn.Linear;
  fc2: hc.nn.Linear;
  final_layer_norm: hc.nn.LayerNorm;
  dropout: hc.nn.Dropout;

  constructor({ width, heads, hidden, dropout }: DetrDesign, isDecoder: boolean) {
    super();
    [this.self_attn, this.self_attn_layer_norm] = [new DetrAttention(width, heads), new LayerNorm(width)];
    if (isDecoder)
      [this.encoder_attn, this.encoder_attn_layer_norm] = [new DetrAttention(width, heads), new LayerNorm(width)];
    [this.fc1, this.fc2] = [new Linear(width, hidden), new Linear(hidden, width)];
    this.final_layer_norm = new LayerNorm(width);
    this.dropout = new Dropout({ p: dropout });
  }

  forward(own: DetrSequence, image?: DetrSequence): hc.Tensor {
    const update = (norm: hc.nn.LayerNorm, x: hc.Tensor, change: hc.Tensor) =>
      norm.forward(x.add(this.dropout.forward(change)));
    let tokens = update(this.self_attn_layer_norm, own.tokens, this.self_attn.forward(own));
    if (this.encoder_attn && this.encoder_attn_layer_norm)
      tokens = update(this.encoder_attn_layer_norm, tokens, this.encoder_attn.forward({ ...own, tokens }, image));
    return update(this.final_layer_norm, tokens, this.fc2.forward(this.fc1.forward(tokens).relu()));
  }
}

/** `[batch, cells, width]`: sines and cosines of each cell's place among those that `isImage` marks. */
function sinePositions(isImage: hc.Tensor, width: number): hc.Tensor {
  const periods = hc.tensor(Array.from({ length: width / 4 }, (_, pair) => 10_000 ** ((4 * pair) / width)));
  const waves = [1, 2].map((dim) => {
    const counts = isImage.cumsum(dim);
    const angles = counts
      .div(counts.slice(dim, -1).add(1e-6))
      .mul(2 * Math.PI)
      .unsqueeze(3)
      .div(periods);
    return hc.stack([angles.sin(), angles.cos()], 4).flatten(3);
  });
  return hc.cat(waves, 3).flatten(1, 2);
}

/** A detector with no anchors and no NMS. `loadDetr` gives it published weights. */
export class Detr extends Segmented implements Network<Detection[], DetrOutput, Truth> {
  static readonly designs = { resnet50: RESNET50 };
  model: {
    backbone: { conv_encoder: { model: ResNetBackbone } };
    input_projection: hc.nn.Conv2d;
    query_position_embeddings: hc.nn.Embedding;
    encoder: { layers: DetrLayer[] };
    decoder: { layers: DetrLayer[]; layernorm: hc.nn.LayerNorm };
  };
  class_labels_classifier: hc.nn.Linear;
  bbox_predictor: { layers: hc.nn.Linear[] };
  /** Objects are matched with queries on the host. */
  readonly lossReadsTensors = true;

  constructor(given: 'resnet50' | DetrDesign, classes: number) {
    super();
    const design = designOf(given, Detr.designs);
    const { width } = design;
    const backbone = new ResNetBackbone(design.resnet, { firstStride: 32, frozenNorms: design.frozenNorms });
    const layers = (length: number, isDecoder: boolean) =>
      Array.from({ length }, () => new DetrLayer(design, isDecoder));
    this.model = {
      backbone: { conv_encoder: { model: backbone } },
      input_projection: new Conv2d(backbone.channels[0] as number, width, 1),
      query_position_embeddings: new Embedding(design.queries, width),
      encoder: { layers: layers(design.encoderDepth, false) },
      decoder: { layers: layers(design.decoderDepth, true), layernorm: new LayerNorm(width) },
    };
    this.class_labels_classifier = new Linear(width, checkCount('the count of classes', classes) + 1);
    this.bbox_predictor = { layers: [width, width, 4].map((outputs) => new Linear(width, outputs)) };
  }

  get backbone(): ResNetBackbone {
    return this.model.backbone.conv_encoder.model;
  }

  /** `pixelMask`, of `[batch, height, width]`, is false over padding. The boxes are then shares of the rest. */
  forward(images: hc.Tensor, pixelMask?: hc.Tensor<'bool'>): DetrOutput {
    const { input_projection, query_position_embeddings, encoder, decoder } = this.model;
    const map = input_projection.forward(this.backbone.forward(images)[0] as hc.Tensor);
    const [batch, width, rows, columns] = map.shape as [number, number, number, number];
    const isImage = pixelMask
      ?.unsqueeze(1)
      .interpolate({ size: [rows, columns] })
      .squeeze(1);
    const run = (layers: DetrLayer[], start: DetrSequence, image?: DetrSequence): DetrSequence => {
      let own = start;
      for (const layer of layers) own = { ...own, tokens: this.segment((x) => layer.forward(x, image), own) };
      return own;
    };

    const queries = query_position_embeddings.weight;
    const image = run(encoder.layers, {
      tokens: asTokens(map),
      positions: sinePositions(isImage?.to('float32') ?? hc.ones([1, rows, columns]), width).to(queries.dtype),
      mask: isImage?.reshape([batch, 1, 1, -1]),
    });
    const { tokens } = run(
      decoder.layers,
      { tokens: hc.zeros([batch, ...queries.shape], { dtype: queries.dtype }), positions: queries },
      image,
    );
    const objects = decoder.layernorm.forward(tokens);
    const places = this.bbox_predictor.layers.reduce(
      (x, layer, depth) => layer.forward(depth === 0 ? x : x.relu()),
      objects,
    );
    return {
      image: shapeOf(images),
      logits: this.class_labels_classifier.forward(objects),
      boxes: places.to('float32').sigmoid(),
    };
  }

  targets(samples: readonly Pick<Sample, 'objects'>[]): Truth {
    return truthOf(paddedObjects(samples));
  }

  loss(output: DetrOutput, truth: Truth): hc.Tensor {
    return hc.stack(Object.values(detrLosses(output, truth))).sum();
  }

  /** Each query's likeliest class, best first. */
  predict({ image, logits, boxes }: DetrOutput): Detection[][] {
    const { values, indices } = logits.to('float32').softmax(2).slice(2, 0, -1).topk(1);
    const [scores, labels, queries] = [values.data(), indices.data(), logits.size(1)];
    return (boxes.boxConvert('cxcywh', 'xyxy').toArray() as unknown as Box[][]).map((found, index) =>
      found
        .map((box, query) => ({
          box: cutTo(image, scaled(box, ...image)),
          score: scores[index * queries + query] as number,
          label: labels[index * queries + query] as number,
        }))
        .sort((a, b) => b.score - a.score),
    );
  }

  trunk(): hc.nn.Module[] {
    const { input_projection, query_position_embeddings, encoder, decoder } = this.model;
    return [
      this.backbone,
      input_projection,
      query_position_embeddings,
      ...encoder.layers,
      ...decoder.layers,
      decoder.layernorm,
    ];
  }

  /** @internal Keeps what another head knows of objects as such: "no object" stays, and each class starts as its mean one. */
  startHeadFrom(weight: hc.Tensor, bias: hc.Tensor): void {
    const { weight: ownWeight, bias: ownBias } = this.class_labels_classifier;
    for (const [own, other] of [
      [ownWeight, weight],
      [ownBias as hc.Tensor, bias],
    ] as const) {
      hc.scope(() => {
        own.slice(0, 0, -1).assign(other.slice(0, 0, -1).mean({ dim: 0 }));
        own.slice(0, -1).assign(other.slice(0, -1));
      });
    }
  }
}
