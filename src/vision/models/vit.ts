// Dosovitskiy et al., An Image is Worth 16x16 Words (2020). Field names are those of transformers' files.
import * as hc from 'halfcore';
import { checkCount } from '../errors.js';
import type { PixelStatistics } from '../loading/pixels.js';
import { asTokens, attendByHeads } from './heads.js';
import { designOf, Segmented } from './network.js';

const { Conv2d, LayerNorm, Linear, init } = hc.nn;

export interface ViTDesign {
  /** The side of the images that it has positions for. They are resized for any other. */
  size: number;
  patch: number;
  width: number;
  heads: number;
  /** Of the feed-forward networks. */
  hidden: number;
  depth: number;
  /** Of the layer norms. */
  eps: number;
}

const BASE: ViTDesign = { size: 224, patch: 16, width: 768, heads: 12, hidden: 3072, depth: 12, eps: 1e-12 };

export class ViTLayer extends hc.nn.Module {
  attention: { attention: Record<'query' | 'key' | 'value', hc.nn.Linear>; output: { dense: hc.nn.Linear } };
  intermediate: { dense: hc.nn.Linear };
  output: { dense: hc.nn.Linear };
  layernorm_before: hc.nn.LayerNorm;
  layernorm_after: hc.nn.LayerNorm;
  readonly #heads: number;

  constructor({ width, heads, hidden, eps }: ViTDesign) {
    super();
    const projection = () => new Linear(width, width);
    this.attention = {
      attention: { query: projection(), key: projection(), value: projection() },
      output: { dense: projection() },
    };
    this.intermediate = { dense: new Linear(width, hidden) };
    this.output = { dense: new Linear(hidden, width) };
    this.layernorm_before = new LayerNorm(width, { eps });
    this.layernorm_after = new LayerNorm(width, { eps });
    this.#heads = heads;
  }

  forward(tokens: hc.Tensor): hc.Tensor {
    const { query, key, value } = this.attention.attention;
    const x = this.layernorm_before.forward(tokens);
    const attended = attendByHeads([query.forward(x), key.forward(x), value.forward(x)], this.#heads);
    const mixed = tokens.add(this.attention.output.dense.forward(attended));
    return mixed.add(
      this.output.dense.forward(this.intermediate.dense.forward(this.layernorm_after.forward(mixed)).gelu()),
    );
  }
}

/** A vision transformer that classifies images. `loadViT` gives it published weights. */
export class ViT extends Segmented {
  static readonly designs = { base: BASE };
  /** What its published weights expect of `normalised`. */
  static readonly statistics: PixelStatistics = { mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5] };
  vit: {
    embeddings: {
      cls_token: hc.Tensor;
      position_embeddings: hc.Tensor;
      patch_embeddings: { projection: hc.nn.Conv2d };
    };
    encoder: { layer: ViTLayer[] };
    layernorm: hc.nn.LayerNorm;
  };
  classifier: hc.nn.Linear;

  constructor(given: 'base' | ViTDesign, classes = 1000) {
    super();
    const design = designOf(given, ViT.designs);
    const { size, patch, width, depth, eps } = design;
    const learned = (tokens: number) => hc.nn.parameter(init.truncNormal(hc.zeros([1, tokens, width]), { std: 0.02 }));
    this.vit = {
      embeddings: {
        cls_token: learned(1),
        position_embeddings: learned(1 + (size / patch) ** 2),
        patch_embeddings: { projection: new Conv2d(3, width, patch, { stride: patch }) },
      },
      encoder: { layer: Array.from({ length: depth }, () => new ViTLayer(design)) },
      layernorm: new LayerNorm(width, { eps }),
    };
    this.classifier = new Linear(width, checkCount('the count of classes', classes));
  }

  /** `[batch, 1 + patches, width]`: the class token, and then the patches row by row. */
  features(images: hc.Tensor): hc.Tensor {
    const { embeddings, encoder, layernorm } = this.vit;
    const map = embeddings.patch_embeddings.projection.forward(images);
    const tokens = hc.cat([embeddings.cls_token.expand([map.size(0), 1, -1]), asTokens(map)], 1);
    return layernorm.forward(this.chain(encoder.layer, tokens.add(this.#positions(map.size(2), map.size(3)))));
  }

  /** `[batch, 3, height, width]` to `[batch, classes]` logits. */
  forward(images: hc.Tensor): hc.Tensor {
    return this.classifier.forward(this.features(images).select(1, 0));
  }

  #positions(rows: number, columns: number): hc.Tensor {
    const all = this.vit.embeddings.position_embeddings;
    const side = Math.sqrt(all.size(1) - 1);
    if (rows === side && columns === side) return all;
    const grid = all.slice(1, 1).reshape([1, side, side, -1]).permute([0, 3, 1, 2]);
    return hc.cat([all.slice(1, 0, 1), asTokens(grid.interpolate({ size: [rows, columns], mode: 'bicubic' }))], 1);
  }
}
